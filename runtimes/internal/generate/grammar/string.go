package grammar

import (
	"slices"
	"unicode/utf8"
)

type stringShape struct {
	language language
	length   count
}

func (c *schemaCompiler) stringShape(k keywords) stringShape {
	shape := stringShape{anyString, k.bounds("minLength", "maxLength")}
	for _, keyword := range k.all("pattern", "format") {
		pattern := keyword.string()
		if keyword.name == "format" {
			if slices.Contains(descriptiveFormats, keyword.text) {
				continue
			} else if formats[keyword.text] == "" {
				keyword.refuse("the format %s is not enforced; remove it, or use a pattern", excerpt(keyword.text))
			}
			pattern = "^(?:" + formats[keyword.text] + ")$"
			if longest, limited := formatLengths[keyword.text]; limited {
				shape.length.room = min(shape.length.room, longest)
			}
		}
		shape.language = c.intersection(shape.language, c.pattern(keyword, pattern))
	}
	return shape
}

// Pydantic 2.12 describes a Decimal with a lookahead, which only rules out a number with no digit.
const (
	pydanticDecimal = `^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$`
	decimal         = `^[+-]?(?:\d{1,19}(?:\.\d{0,17})?|\.\d{1,17})$`
)

func (c *schemaCompiler) pattern(keyword *value, pattern string) language {
	if pattern == pydanticDecimal {
		pattern = decimal
	}
	if c.languages[pattern] == nil {
		l, err := c.regex(pattern, true)
		if err != nil {
			keyword.refuse("%w", err)
		}
		c.languages[pattern] = l
	}
	return c.languages[pattern]
}

func (c *schemaCompiler) fits(shape stringShape, text string) bool {
	c.spend(1 + len(text))
	length := int32(utf8.RuneCountInString(text))
	return shape.length.need <= length && length <= shape.length.room && c.matches(shape.language, text)
}

func (c *schemaCompiler) string(shape stringShape) nodeID {
	if &shape.language[0] == &anyString[0] && shape.length == uncounted {
		return c.freeText
	}
	return c.text(shape.language, shape.length, true)
}

// descriptiveFormats say what a value is for, and accept any string.
var descriptiveFormats = []string{"password", "binary", "path", "file-path", "directory-path"}

const (
	year      = `(?:[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])`
	byFour    = `(?:0[48]|[2468][048]|[13579][26])`
	monthDay  = `(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)`
	date      = `(?:` + year + `-` + monthDay + `|(?:\d\d` + byFour + `|` + byFour + `00)-02-29)`
	clock     = `(?:[01]\d|2[0-3]):[0-5]\d`
	timeOfDay = clock + `:[0-5]\d(?:\.\d{1,6})?(?:Z|[+-]` + clock + `)`

	amount       = `\d{1,4}`
	durationTime = `T(?:` + amount + `H(?:` + amount + `M(?:` + amount + `S)?)?|` + amount + `M(?:` + amount + `S)?|` + amount + `S)`
	durationDate = `(?:` + amount + `Y(?:` + amount + `M(?:` + amount + `D)?)?|` + amount + `M(?:` + amount + `D)?|` + amount + `D)`

	label    = `[A-Za-z0-9]+(?:-[A-Za-z0-9]+)*`
	domain   = `(?:` + label + `\.)+[A-Za-z]{2,24}`
	octet    = `(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`
	ipv4     = octet + `(?:\.` + octet + `){3}`
	hextet   = `[[:xdigit:]]{1,4}`
	leading  = `(?:` + hextet + `:)`
	trailing = `(?::` + hextet + `)`
	ipv6     = leading + `{7}` + hextet + `|` + leading + `{1,7}:|:(?:` + trailing + `{1,7}|:)|` +
		leading + trailing + `{1,6}|` + leading + `{2}` + trailing + `{1,5}|` + leading + `{3}` + trailing + `{1,4}|` +
		leading + `{4}` + trailing + `{1,3}|` + leading + `{5}` + trailing + `{1,2}|` + leading + `{6}` + trailing

	pathCharacter = `(?:[\w.~!$&'()*+,;=:@/-]|%[[:xdigit:]]{2})`
	uriTail       = `(?:/` + pathCharacter + `*)?(?:\?` + pathCharacter + `*)?(?:#` + pathCharacter + `*)?`
	uri           = `(?:https?|ftp|wss?)://(?:` + domain + `|localhost|` + ipv4 + `)(?::(?:[1-9]\d{0,3}|[1-5]\d{4}))?` + uriTail
)

func uuid(version, variant string) string {
	const hex = `[[:xdigit:]]`
	return hex + `{8}-` + hex + `{4}-` + version + hex + `{3}-` + variant + hex + `{3}-` + hex + `{12}`
}

// formats match the usual spellings of each, which strict parsers accept too.
var formats = map[string]string{
	"date": date, "time": timeOfDay, "date-time": date + `T` + timeOfDay,
	"duration": `P(?:` + durationDate + `(?:` + durationTime + `)?|` + durationTime + `|` + amount + `W)`,
	"email":    `[\w+-]+(?:\.[\w+-]+)*@` + domain,
	"hostname": label + `(?:\.` + label + `)*`,
	"ipv4":     ipv4, "ipv6": ipv6, "ipvanyaddress": ipv4 + `|` + ipv6,
	"uri": uri, "uri-reference": uri + `|(?:/[\w.~-]+)+/?`,
	"uuid":  uuid(`[[:xdigit:]]`, `[[:xdigit:]]`),
	"uuid1": uuid("1", "[89abAB]"), "uuid3": uuid("3", "[89abAB]"), "uuid4": uuid("4", "[89abAB]"), "uuid5": uuid("5", "[89abAB]"),
}

// formatLengths hold a whole value to the limit that its standard sets on each part.
var formatLengths = map[string]int32{"email": 64, "hostname": 63}
