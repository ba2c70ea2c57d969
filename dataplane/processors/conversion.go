package processors

import (
	"encoding/base64"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/cohort-bridge/cohort/dataplane/match"
)

// Conversion is a change that a mapping makes to its value.
type Conversion string

// The conversions.
const (
	ToString     Conversion = "string"
	ToInt        Conversion = "int"
	ToFloat      Conversion = "float"
	ToBool       Conversion = "bool"
	Base64Encode Conversion = "base64encode"
	Base64Decode Conversion = "base64decode"
)

// apply returns a value that does not exist along with any error. No error quotes the value.
func (c Conversion) apply(v gjson.Result) (gjson.Result, error) {
	text := match.Text(v)
	switch c {
	case ToString:
		return stringValue(text), nil
	case ToInt, ToFloat:
		return toNumber(strings.TrimSpace(text), c == ToInt)
	case ToBool:
		truth, err := strconv.ParseBool(text)
		if err != nil {
			return gjson.Result{}, errors.New("the value is not true, false, 1 or 0")
		}
		return gjson.Parse(strconv.FormatBool(truth)), nil
	case Base64Encode:
		return stringValue(base64.StdEncoding.EncodeToString([]byte(text))), nil
	case Base64Decode:
		decoded, err := base64.StdEncoding.DecodeString(text)
		if err != nil || !utf8.Valid(decoded) {
			return gjson.Result{}, errors.New("the value is not base64 of UTF-8 text")
		}
		return stringValue(string(decoded)), nil
	}
	return v, nil
}

func stringValue(text string) gjson.Result { return gjson.Result{Type: gjson.String, Str: text} }

// decimal splits a number into its sign, its whole part without leading zeros, its fraction and its exponent.
var decimal = regexp.MustCompile(`^(?:\+|(-))?0*(\d+)(\.\d+)?([eE][-+]?\d+)?$`)

// toNumber works on the digits where it can, so that none is lost to a float.
func toNumber(text string, whole bool) (gjson.Result, error) {
	if parts := decimal.FindStringSubmatch(text); parts != nil && (!whole || parts[4] == "") {
		if whole {
			if parts = parts[:3]; parts[2] == "0" {
				parts[1] = ""
			}
		}
		return gjson.Result{Type: gjson.Number, Raw: strings.Join(parts[1:], "")}, nil
	}
	x, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
		return gjson.Result{}, errors.New("the value is not a number")
	}
	return toNumber(strconv.FormatFloat(x, 'f', -1, 64), whole)
}
