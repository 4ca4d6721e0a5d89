// Package quantities guards decoders against a quantity such as 1e-999999999, which takes
// hours and gigabytes to parse or compare, or one of a million digits. The API types use it,
// so it imports nothing of Berth's.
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

// mostDigits is beyond the 64 characters that the CRD allows.
const mostDigits = 100

var (
	hugeExponent = regexp.MustCompile(`[eE][+-]?0*[1-9][0-9]{4}`)
	// The keys of quantities, and of maps of them.
	fields = []string{"sizelimit", "divisor"}
	lists  = []string{"requests", "limits", "overhead", "capacity", "allocatedresources"}
)

// Check returns an error if JSON has such a quantity where pods and claims have quantities.
// Elsewhere the same text is harmless, as in a label with a commit's hash.
func Check(data []byte) error {
	if !mayNameQuantity(data) || !hasHugeNumber(data) {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return walk(decoder, "", "")
}

func hasHugeNumber(text []byte) bool {
	digits := 0
	for _, b := range text {
		digits++
		if b < '0' || b > '9' {
			digits = 0
		}
		if digits > mostDigits {
			return true
		}
	}
	return hugeExponent.Match(text)
}

// mayNameQuantity is the quick test for the key of a quantity. Escapes and letters beyond ASCII could spell one too.
func mayNameQuantity(data []byte) bool {
	isEscapeOrNonASCII := func(b byte) bool { return b == '\\' || b >= utf8.RuneSelf }
	if slices.ContainsFunc(data, isEscapeOrNonASCII) {
		return true
	}
	lower := string(bytes.ToLower(data))
	contained := func(key string) bool { return strings.Contains(lower, key) }
	return slices.ContainsFunc(fields, contained) || slices.ContainsFunc(lists, contained)
}

// walk reads one value. It goes by tokens, since a tree would hide repeated keys.
func walk(decoder *json.Decoder, parent, key string) error {
	token, err := decoder.Token()
	if err != nil {
		return err
	}
	opening, nested := token.(json.Delim)
	if !nested {
		return checkScalar(token, parent, key)
	}
	for decoder.More() {
		var member json.Token = ""
		if opening == '{' {
			member, err = decoder.Token()
			if err != nil {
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

func checkScalar(value json.Token, parent, key string) error {
	isQuantity := isOneOf(parent, lists) || isOneOf(key, fields)
	if text := fmt.Sprint(value); isQuantity && hasHugeNumber([]byte(text)) {
		return fmt.Errorf("the quantity %.40s has an exponent beyond 9999 or over %d digits", text, mostDigits)
	}
	return nil
}

func isOneOf(key string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(key, name) })
}
