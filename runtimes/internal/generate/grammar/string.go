package grammar

import (
	"regexp"
	"slices"
	"strconv"
	"unicode/utf8"
)

type stringShape struct {
	language language
	length   count
}

func (c *schemaCompiler) stringShape(k keywords) stringShape {
	shape := stringShape{c.allBut(stringsAmong(c.unlisted(k))), k.bounds("minLength", "maxLength")}
	for _, keyword := range k.all("pattern", "format", notMatching) {
		var l language
		length := uncounted
		switch keyword.name {
		case "format":
			l = c.pattern(keyword, "^(?:"+formats[keyword.text]+")$", surely)
			if longest, limited := formatLengths[keyword.text]; limited {
				length.room = longest
			}
		case notMatching:
			l = c.complement(c.pattern(keyword, keyword.text, possibly))
		default:
			var pattern string
			pattern, length = uncount(keyword.text)
			l = c.pattern(keyword, pattern, surely)
		}
		shape = stringShape{c.intersection(shape.language, l), count{need: max(shape.length.need, length.need), room: min(shape.length.room, length.room)}}
	}
	return shape
}

var countedClass = regexp.MustCompile(`^\^(\.|\\[dswDSW]|\[(?:[^\\\[\]]|\\[^Q])+\])\{(0|[1-9]\d{0,8}),([1-9]\d{0,8})\}\$$`)

// uncount turns a pattern such as ^.{1,255}$ into ^.*$ and a length, whose positions share their masks.
func uncount(pattern string) (string, count) {
	parts := countedClass.FindStringSubmatch(pattern)
	if parts == nil || parts[1] == "[^]" {
		return pattern, uncounted
	}
	least, _ := strconv.ParseInt(parts[2], 10, 32)
	most, _ := strconv.ParseInt(parts[3], 10, 32)
	return "^" + parts[1] + "*$", count{need: int32(least), room: int32(most)}
}

// Pydantic describes a Decimal with a pattern that allows digits without end.
const (
	pydanticDecimal = `^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$`
	decimal         = `^[+-]?(?:\d{1,19}(?:\.\d{0,17})?|\.\d{1,17})$`
)

type patternKey struct {
	pattern string
	reading reading
}

func (c *schemaCompiler) pattern(keyword *value, pattern string, r reading) language {
	if pattern == pydanticDecimal && r == surely {
		pattern = decimal
	}
	key := patternKey{pattern, r}
	if c.spend(1 + len(pattern)/64); c.languages[key] == nil {
		l, err := c.regex(pattern, r)
		if err != nil {
			keyword.refuse("%w", err)
		}
		c.languages[key] = l
	}
	return c.languages[key]
}

func (c *schemaCompiler) fits(shape stringShape, text string) bool {
	c.spend(1 + len(text))
	return shape.length.has(utf8.RuneCountInString(text)) && c.matches(shape.language, text)
}

func (c *schemaCompiler) fitsAny(shapes []stringShape, text string) bool {
	return slices.ContainsFunc(shapes, func(shape stringShape) bool { return c.fits(shape, text) })
}

func (c *schemaCompiler) string(shape stringShape, quotings []quoting) nodeID {
	type key struct {
		language *place
		length   count
		quoting  quoting
	}
	var forks []nodeID
	for _, q := range quotings {
		forks = append(forks, c.once(key{&shape.language[0], shape.length, q}, func() nodeID { return c.text(shape.language, shape.length, q) }))
	}
	return c.either(forks...)
}
