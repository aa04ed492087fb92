package source

import (
	"context"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
)

// withTokenizer is a model's files, with all that describe its tokenizer taken
// from another model.
type withTokenizer struct {
	runtimes.Files
	tokenizer runtimes.Files
}

func isTokenizerFile(name string) bool {
	return name != ConfigFile && slices.Contains(tokenizer.FileNames(), name) ||
		strings.HasPrefix(name, "chat_template.") || strings.HasPrefix(name, "additional_chat_templates/")
}

func (f withTokenizer) List(ctx context.Context) ([]string, error) {
	own, err := f.Files.List(ctx)
	if err != nil {
		return nil, err
	}
	borrowed, err := f.tokenizer.List(ctx)
	if err != nil {
		return nil, fmt.Errorf("pretrained_tokenizer: %w", err)
	}
	borrowed = slices.DeleteFunc(slices.Clone(borrowed), func(name string) bool { return !isTokenizerFile(name) })
	if len(borrowed) == 0 {
		return nil, fmt.Errorf("pretrained_tokenizer: %s has no tokenizer files, such as tokenizer.json", f.tokenizer)
	}
	return append(slices.DeleteFunc(slices.Clone(own), isTokenizerFile), borrowed...), nil
}

func (f withTokenizer) Stat(ctx context.Context, name string) (runtimes.FileInfo, error) {
	return f.holder(name).Stat(ctx, name)
}

func (f withTokenizer) Fetch(ctx context.Context, name string) (string, error) {
	return f.holder(name).Fetch(ctx, name)
}

func (f withTokenizer) holder(name string) runtimes.Files {
	if isTokenizerFile(name) {
		return f.tokenizer
	}
	return f.Files
}

// loadTokenizer gives a borrowed tokenizer its own config.json, which may be all
// that names its class. Without one, a tokenizer.json must not be rebuilt by the
// class of the model that borrows it.
func (s *Model) loadTokenizer(ctx context.Context, borrowed runtimes.Files) (_ *tokenizer.Tokenizer, err error) {
	home := s
	if borrowed != nil {
		home = &Model{Files: borrowed}
		if home.Names, err = borrowed.List(ctx); err != nil {
			return nil, err
		}
	}
	return tokenizer.LoadCased(s.LowerCase, func(name string) ([]byte, error) {
		from := s
		if name == ConfigFile && (slices.Contains(home.Names, name) || slices.Contains(home.Names, "tokenizer.json")) {
			from = home
		}
		data, err := from.Read(ctx, name)
		s.TokenizerHash = maphash.Comparable(hashSeed, [2]uint64{s.TokenizerHash, maphash.Bytes(hashSeed, data)})
		return data, err
	})
}

var hashSeed = maphash.MakeSeed()

// CheckTokenizerMoves refuses to put a borrowed tokenizer into the model's folder
// if the model's own config.json would then choose another class for it.
func (s *Model) CheckTokenizerMoves(ctx context.Context) error {
	moved, err := s.loadTokenizer(ctx, nil)
	if err == nil && moved.Class() != s.Tokenizer.Class() {
		err = fmt.Errorf("it would be read by the class %s instead of %s, which may give other tokens", moved.Class(), s.Tokenizer.Class())
	}
	if err != nil {
		return fmt.Errorf("pretrained_tokenizer: beside this model's %s, %w; pull without --output", ConfigFile, err)
	}
	return nil
}
