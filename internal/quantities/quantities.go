// Package quantities guards decoders against a quantity such as 1e-999999999, which takes
// hours and gigabytes to parse or compare.
package quantities

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

var (
	hugeExponent = regexp.MustCompile(`[eE][+-]?0*[1-9][0-9]{4}`)
	// The keys of quantities, and of maps of them.
	fields, lists = []string{"sizelimit", "divisor"}, []string{"requests", "limits", "overhead"}
)

// Check returns an error if JSON has such a quantity where a pod's fields have quantities.
// Elsewhere the same text is harmless, as in a label with a commit's hash.
func Check(data []byte) error {
	if !mayNameOne(data) || !hugeExponent.Match(data) {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return walk(decoder, "", "")
}

// mayNameOne is the quick test. Escapes and letters beyond ASCII could spell a key too.
func mayNameOne(data []byte) bool {
	lower := string(bytes.ToLower(data))
	contained := func(key string) bool { return strings.Contains(lower, key) }
	return slices.ContainsFunc(data, func(b byte) bool { return b == '\\' || b >= utf8.RuneSelf }) || slices.ContainsFunc(fields, contained) || slices.ContainsFunc(lists, contained)
}

// walk reads one value. It goes by tokens, since a tree would hide repeated keys.
func walk(decoder *json.Decoder, parent, key string) error {
	token, err := decoder.Token()
	if err != nil {
		return err
	}
	opening, nested := token.(json.Delim)
	if !nested {
		if text := fmt.Sprint(token); (isOneOf(parent, lists) || isOneOf(key, fields)) && hugeExponent.MatchString(text) {
			return fmt.Errorf("the quantity %.40s has an exponent beyond 9999", text)
		}
		return nil
	}
	for decoder.More() {
		var member json.Token = ""
		if opening == '{' {
			if member, err = decoder.Token(); err != nil {
				return err
			}
		}
		if err := walk(decoder, key, fmt.Sprint(member)); err != nil {
			return err
		}
	}
	_, err = decoder.Token()
	return err
}

func isOneOf(key string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(key, name) })
}
