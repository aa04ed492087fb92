package openai

import (
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/ortserve/ortserve/codecs"
)

// placedToken is a token and its place in the text that the caller gets.
type placedToken struct {
	codecs.Token
	// characters counts those before it.
	characters int
	// isPastEnd is true of an end token, and of the tokens of a removed stop string.
	isPastEnd bool
}

// tokenQueue holds one sequence's tokens until their text is sent, since text
// that may begin a stop string is held back too. So a stream says what a whole reply does.
type tokenQueue struct {
	begun   bool
	waiting []codecs.Token
	// passed counts the bytes and characters before the last token that has left,
	// and text is what has been sent after them.
	passedBytes, passedCharacters int
	text                          string
}

func (q *tokenQueue) push(chunk codecs.Chunk) (ready []placedToken) {
	q.waiting, q.text = append(q.waiting, chunk.Prompt...), q.text+chunk.Text
	switch t := chunk.Token; {
	case !q.begun && chunk.Finished != nil: // The sequence is whole, or a handler held it back.
		q.waiting = append(q.waiting, chunk.Finished.Tokens...)
	case t.ID != 0 || t.Bytes != "" || t.Logprob != 0: // A chunk that a handler changed has no token.
		q.waiting = append(q.waiting, t)
	}
	for q.begun = true; len(q.waiting) > 0; q.waiting = q.waiting[1:] {
		ahead := min(max(q.waiting[0].Offset-q.passedBytes, 0), len(q.text))
		if ahead == len(q.text) && chunk.Finished == nil {
			break
		}
		for ahead > 0 && ahead < len(q.text) && !utf8.RuneStart(q.text[ahead]) {
			ahead--
		}
		q.passedBytes += ahead
		q.passedCharacters += utf8.RuneCountInString(q.text[:ahead])
		q.text = q.text[ahead:]
		ready = append(ready, placedToken{q.waiting[0], q.passedCharacters, q.text == ""})
	}
	return ready
}

type textLogprobs struct {
	Tokens        []string             `json:"tokens"`
	TokenLogprobs []*float32           `json:"token_logprobs"`
	TopLogprobs   []map[string]float32 `json:"top_logprobs"`
	TextOffset    []int                `json:"text_offset"`
}

// textLogprobsOf has every token, since lm-eval and its like count them.
func textLogprobsOf(tokens []placedToken) *textLogprobs {
	l := &textLogprobs{[]string{}, []*float32{}, []map[string]float32{}, []int{}}
	for _, token := range tokens {
		var logprob *float32
		var top map[string]float32
		if !math.IsNaN(float64(token.Logprob)) {
			logprob, top = new(logprobOf(token.Token)), topByName(token.Token)
		}
		l.Tokens, l.TokenLogprobs = append(l.Tokens, nameOf(token.Token, textBytesPrefix)), append(l.TokenLogprobs, logprob)
		l.TopLogprobs, l.TextOffset = append(l.TopLogprobs, top), append(l.TextOffset, token.characters)
	}
	return l
}

// topByName always has the chosen token. A rival whose name is taken goes by its id, as vLLM can write it.
func topByName(token codecs.Token) map[string]float32 {
	top := map[string]float32{nameOf(token, textBytesPrefix): logprobOf(token)}
	for _, rival := range token.Top {
		name := nameOf(rival, textBytesPrefix)
		if _, isTaken := top[name]; isTaken && rival.ID != token.ID {
			name = fmt.Sprint("token_id:", rival.ID)
		}
		top[name] = logprobOf(rival)
	}
	return top
}

// textBytesPrefix marks a completion's token that is written as bytes. A chat's has no mark.
const textBytesPrefix = "bytes:"

// nameOf writes a token that holds part of a character as OpenAI does: bytes:\xe7\x8c.
func nameOf(token codecs.Token, bytesPrefix string) string {
	if utf8.ValidString(token.Bytes) {
		return token.Bytes
	}
	var name strings.Builder
	name.WriteString(bytesPrefix)
	for _, b := range []byte(token.Bytes) {
		if b < utf8.RuneSelf {
			name.WriteByte(b)
		} else {
			fmt.Fprintf(&name, `\x%02x`, b)
		}
	}
	return name.String()
}

// logprobOf gives OpenAI's figure for a token that cannot occur.
func logprobOf(t codecs.Token) float32 { return max(t.Logprob, -9999) }

type chatLogprobs struct {
	Content []chosenToken `json:"content"`
}

type chatToken struct {
	Token   string  `json:"token"`
	Logprob float32 `json:"logprob"`
	Bytes   []int   `json:"bytes"`
}

type chosenToken struct {
	chatToken
	TopLogprobs []chatToken `json:"top_logprobs"`
}

// chatLogprobsOf leaves out the tokens that are no part of the message.
func chatLogprobsOf(tokens []placedToken, showsSpecial bool) *chatLogprobs {
	l := &chatLogprobs{Content: []chosenToken{}}
	for _, token := range tokens {
		if token.Special && !showsSpecial || token.isPastEnd {
			continue
		}
		chosen := chosenToken{chatTokenOf(token.Token), []chatToken{}}
		for _, rival := range token.Top {
			chosen.TopLogprobs = append(chosen.TopLogprobs, chatTokenOf(rival))
		}
		l.Content = append(l.Content, chosen)
	}
	return l
}

func chatTokenOf(token codecs.Token) chatToken {
	t := chatToken{nameOf(token, ""), logprobOf(token), make([]int, len(token.Bytes))}
	for i, b := range []byte(token.Bytes) {
		t.Bytes[i] = int(b)
	}
	return t
}
