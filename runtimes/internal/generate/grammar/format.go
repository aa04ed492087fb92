package grammar

// descriptiveFormats say what a value is for, and accept any.
var descriptiveFormats = []string{"password", "binary", "path", "file-path", "directory-path", "int32", "int64", "float", "double"}

const (
	year      = `(?:[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])`
	byFour    = `(?:0[48]|[2468][048]|[13579][26])`
	monthDay  = `(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)`
	date      = `(?:` + year + `-` + monthDay + `|(?:\d\d` + byFour + `|` + byFour + `00)-02-29)`
	clock     = `(?:[01]\d|2[0-3]):[0-5]\d`
	timeOfDay = clock + `:[0-5]\d(?:\.\d{1,9})?(?:Z|[+-]` + clock + `)`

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

	percent       = `%[[:xdigit:]]{2}`
	pathCharacter = `(?:[\w.~!$&'()*+,;=:@/-]|` + percent + `)`
	query         = `(?:\?(?:` + pathCharacter + `|\?)*)?(?:#(?:` + pathCharacter + `|\?)*)?`
	uriTail       = `(?:/` + pathCharacter + `*)?` + query
	hostName      = `(?:` + label + `\.)*[A-Za-z][A-Za-z0-9]*(?:-[A-Za-z0-9]+)*`
	authority     = `(?:[\w.~-]+(?::[\w.~-]+)?@)?(?:` + hostName + `|` + ipv4 + `)(?::(?:[1-9]\d{0,3}|[1-5]\d{4}))?`
	uri           = `[a-z][a-z0-9+]{1,19}://` + authority + uriTail + `|file:///` + pathCharacter + `*|(?:mailto|urn|tel|data):\w` + pathCharacter + `*` + query
	uriReference  = uri + `|/?(?:[\w.~-]+(?:/[\w.~-]+)*/?)?` + query
	templatePart  = `(?:[\w.~&=?-]|\{[+#./;?&]?\w+(?:,\w+)*\})+`

	email    = `[\w+-]+(?:\.[\w+-]+)*@` + domain
	hostname = label + `(?:\.` + label + `)*`
	pointer  = `(?:/(?:[^/~]|~[01])*)*`
	base64   = `(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?`
	// expression has no groups, which no regular expression could pair.
	expression = `\^?(?:(?:[\w .,:;@/=<>#%&'"-]|\\[dswDSW.]|\[\^?(?:a-z|A-Z|0-9|[\w .])+-?\])(?:[*+?]|\{[1-9]\d?\})?\|?)*\$?`
)

func uuid(version, variant string) string {
	const hex = `[[:xdigit:]]`
	return hex + `{8}-` + hex + `{4}-` + version + hex + `{3}-` + variant + hex + `{3}-` + hex + `{12}`
}

// formats match the usual spellings of each, which strict parsers accept too.
var formats = map[string]string{
	"date": date, "time": timeOfDay, "date-time": date + `T` + timeOfDay,
	"duration": `P(?:` + durationDate + `(?:` + durationTime + `)?|` + durationTime + `|` + amount + `W)`,
	"email":    email, "idn-email": email, "hostname": hostname, "idn-hostname": `[a-z0-9]+(?:-[a-z0-9]+)*(?:\.[a-z0-9]+(?:-[a-z0-9]+)*)*`,
	"ipv4": ipv4, "ipv6": ipv6, "ipvanyaddress": ipv4 + `|` + ipv6,
	"uri": uri, "url": uri, "iri": uri, "uri-reference": uriReference, "iri-reference": uriReference,
	"uri-template": `(?:https?://` + domain + `/|/)?(?:` + templatePart + `(?:/` + templatePart + `)*/?)?`,
	"json-pointer": pointer, "relative-json-pointer": `[1-9]?\d(?:#|` + pointer + `)`,
	"regex": expression, "byte": base64, "base64": base64,
	"uuid":  uuid(`[[:xdigit:]]`, `[[:xdigit:]]`),
	"uuid1": uuid("1", "[89abAB]"), "uuid3": uuid("3", "[89abAB]"), "uuid4": uuid("4", "[89abAB]"), "uuid5": uuid("5", "[89abAB]"),
}

// formatLengths hold a whole value to the limit that its standard sets on each part.
var formatLengths = map[string]int32{"email": 64, "idn-email": 64, "hostname": 63, "idn-hostname": 63}
