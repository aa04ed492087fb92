package tokenizer

import (
	"slices"
	"strings"
)

// whisperLanguages has each one's code, its English name and any other names.
const whisperLanguages = `en:english zh:chinese:mandarin de:german es:spanish:castilian ru:russian ko:korean fr:french ja:japanese pt:portuguese tr:turkish
	pl:polish ca:catalan:valencian nl:dutch:flemish ar:arabic sv:swedish it:italian id:indonesian hi:hindi fi:finnish vi:vietnamese
	he:hebrew uk:ukrainian el:greek ms:malay cs:czech ro:romanian:moldavian:moldovan da:danish hu:hungarian ta:tamil no:norwegian
	th:thai ur:urdu hr:croatian bg:bulgarian lt:lithuanian la:latin mi:maori ml:malayalam cy:welsh sk:slovak te:telugu fa:persian
	lv:latvian bn:bengali sr:serbian az:azerbaijani sl:slovenian kn:kannada et:estonian mk:macedonian br:breton eu:basque is:icelandic
	hy:armenian ne:nepali mn:mongolian bs:bosnian kk:kazakh sq:albanian sw:swahili gl:galician mr:marathi pa:punjabi:panjabi
	si:sinhala:sinhalese km:khmer sn:shona yo:yoruba so:somali af:afrikaans oc:occitan ka:georgian be:belarusian tg:tajik sd:sindhi
	gu:gujarati am:amharic yi:yiddish lo:lao uz:uzbek fo:faroese ht:haitian_creole:haitian ps:pashto:pushto tk:turkmen nn:nynorsk
	mt:maltese sa:sanskrit lb:luxembourgish:letzeburgesch my:myanmar:burmese bo:tibetan tl:tagalog mg:malagasy as:assamese tt:tatar
	haw:hawaiian ln:lingala ha:hausa ba:bashkir jw:javanese su:sundanese yue:cantonese`

// WhisperLanguage finds a language by its code, its token or one of its names, in any case.
func WhisperLanguage(given string) (token, name string, known bool) {
	given = strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(given), "<|"), "|>")
	for entry := range strings.FieldsSeq(whisperLanguages) {
		if names := strings.Split(strings.ReplaceAll(entry, "_", " "), ":"); slices.Contains(names, given) {
			return "<|" + names[0] + "|>", names[1], true
		}
	}
	return "", "", false
}

// wrapAsWhisper starts a text as a transcript starts.
func wrapAsWhisper(c *config, t *Tokenizer, _ *component) *component {
	start := []string{"<|startoftranscript|>"}
	if language, given := c.Language.(string); given {
		token, _, _ := WhisperLanguage(language)
		start = append(start, token)
	}
	if task, given := c.Task.(string); given {
		start = append(start, "<|"+task+"|>")
	}
	if !c.PredictTimestamps.or(false) {
		start = append(start, "<|notimestamps|>")
	}
	ids := make([]int32, len(start))
	for i, token := range start {
		var found bool
		if ids[i], found = t.TokenID(token); !found {
			ids[i] = t.roleID("unk_token")
		}
	}
	wrapping := wrapIn("start A eos", "start A B:1 eos:1")(c, t, nil)
	wrapping.SpecialTokens["start"] = templateToken{IDs: ids}
	return wrapping
}
