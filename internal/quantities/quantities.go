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
)

var hugeExponent = regexp.MustCompile(`[eE][+-]?0*[1-9][0-9]{4}`)

// Check returns an error if JSON has such a quantity where a pod's fields have quantities.
// Elsewhere the same text is harmless, as in a label with a commit's hash.
func Check(data []byte) error {
	if !hugeExponent.Match(data) {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return walk(decoder, "", "")
}

// walk reads one value. It goes by tokens, since a tree would hide repeated keys.
func walk(decoder *json.Decoder, parent, key string) error {
	token, err := decoder.Token()
	if err != nil {
		return err
	}
	opening, nested := token.(json.Delim)
	if !nested {
		if text := fmt.Sprint(token); (isOneOf(parent, "requests", "limits", "overhead") || isOneOf(key, "sizeLimit", "divisor")) && hugeExponent.MatchString(text) {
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

func isOneOf(key string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(key, name) })
}
