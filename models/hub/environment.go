package hub

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// environment holds huggingface_hub's settings.
type environment struct {
	// cache is empty if nothing says where it is.
	cache    string
	endpoint string
	// tokenFile is where `hf auth login` saves a token.
	tokenFile       string
	sendsToken      bool
	offline         bool
	noProgressBars  bool
	noSymlinks      bool
	metadataTimeout time.Duration
	stallTimeout    time.Duration
}

func readEnvironment() environment {
	home := cmp.Or(pathVariable("HF_HOME"), under(cmp.Or(pathVariable("XDG_CACHE_HOME"), expandPath("~/.cache")), "huggingface"))
	return environment{
		cache:           cmp.Or(pathVariable("HF_HUB_CACHE"), pathVariable("HUGGINGFACE_HUB_CACHE"), under(home, "hub")),
		endpoint:        strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"),
		tokenFile:       cmp.Or(pathVariable("HF_TOKEN_PATH"), under(home, "token")),
		sendsToken:      !isTrue(os.Getenv("HF_HUB_DISABLE_IMPLICIT_TOKEN")),
		offline:         isTrue(cmp.Or(os.Getenv("HF_HUB_OFFLINE"), os.Getenv("TRANSFORMERS_OFFLINE"))),
		noProgressBars:  isTrue(os.Getenv("HF_HUB_DISABLE_PROGRESS_BARS")),
		noSymlinks:      isTrue(os.Getenv("HF_HUB_DISABLE_SYMLINKS")),
		metadataTimeout: secondsVariable("HF_HUB_ETAG_TIMEOUT", 10*time.Second),
		stallTimeout:    secondsVariable("HF_HUB_DOWNLOAD_TIMEOUT", 30*time.Second),
	}
}

// token is read for each request, since a saved one expires and is replaced
// while a server runs. HF_HUB_TOKEN is what Inference Endpoints sets.
func (e environment) token() string {
	if !e.sendsToken {
		return ""
	}
	clean := strings.NewReplacer("\r", "", "\n", "", "\uFEFF", "")
	token := strings.TrimSpace(cmp.Or(os.Getenv("HF_TOKEN"), os.Getenv("HUGGING_FACE_HUB_TOKEN"), os.Getenv("HF_HUB_TOKEN")))
	if token == "" {
		saved, _ := os.ReadFile(e.tokenFile) // most users have none
		token, _, _ = transform.String(unicode.BOMOverride(encoding.Nop.NewDecoder()), string(saved))
	}
	return strings.TrimSpace(clean.Replace(token))
}

// readProxies adds ALL_PROXY, which Python's clients honour and net/http does not.
func readProxies() func(*url.URL) (*url.URL, error) {
	config, all := httpproxy.FromEnvironment(), cmp.Or(os.Getenv("ALL_PROXY"), os.Getenv("all_proxy"))
	config.HTTPProxy, config.HTTPSProxy = cmp.Or(config.HTTPProxy, all), cmp.Or(config.HTTPSProxy, all)
	return config.ProxyFunc()
}

func pathVariable(name string) string { return expandPath(os.Getenv(name)) }

// expandPath replaces "~" and variables, which a manifest leaves as written.
// It gives "" for an empty path, or one that needs a home folder where there is none.
func expandPath(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, _ := os.UserHomeDir()
		path = under(home, path[1:])
	}
	if path == "" {
		return ""
	}
	path = os.Expand(path, func(name string) string { return cmp.Or(os.Getenv(name), "$"+name) })
	if absolute, err := filepath.Abs(path); err == nil {
		return absolute
	}
	return path
}

func under(folder, name string) string {
	if folder == "" {
		return ""
	}
	return filepath.Join(folder, name)
}

func isTrue(value string) bool {
	return slices.Contains([]string{"1", "on", "yes", "true"}, strings.ToLower(value))
}

func secondsVariable(name string, otherwise time.Duration) time.Duration {
	seconds, err := strconv.ParseFloat(os.Getenv(name), 64)
	if err == nil && seconds > 0 {
		return time.Duration(min(seconds, 1e9) * float64(time.Second))
	}
	return otherwise
}
