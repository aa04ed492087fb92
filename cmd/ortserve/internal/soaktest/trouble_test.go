package soaktest

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rpc"
)

// makeTrouble stalls readers, reloads models and tries hazards until stop is
// called, and each at least once.
func (s *soak) makeTrouble() (stop func()) {
	stopping := make(chan struct{})
	// A short soak's readers give up before the server would.
	giveUp := stopping
	if s.full {
		giveUp = nil
	}
	kinds := []func(){
		func() { s.stall(s.client.rest, giveUp) },
		func() { s.stallOverGRPC(giveUp) },
		func() {
			for _, m := range s.models {
				s.reload(m)
			}
		},
	}
	for _, h := range s.hazards {
		kinds = append(kinds, func() { s.try(h) })
	}
	var troubles sync.WaitGroup
	for _, trouble := range kinds {
		troubles.Go(func() {
			for s.ctx.Err() == nil {
				trouble()
				select {
				case <-stopping:
					return
				case <-time.After(pause):
				}
			}
		})
	}
	return func() {
		close(stopping)
		troubles.Wait()
	}
}

func (s *soak) reload(m *model) {
	if err := os.WriteFile(filepath.Join(s.dir, m.name, settingsName), []byte(m.settingsFile(s.reloads.Add(1))), 0o644); err != nil {
		s.fail("%v", err)
	}
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	if err := s.server.GRPC.LoadModel(ctx, m.name, nil); err != nil {
		s.fail("reloading %s: %v", m.name, err)
	}
}

// stallOverGRPC has a connection of its own, whose window cannot grow to take the whole reply.
func (s *soak) stallOverGRPC(giveUp <-chan struct{}) {
	connection, err := grpc.NewClient(s.server.GRPCAddress, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStaticStreamWindowSize(1<<16))
	if err != nil {
		s.fail("%v", err)
		return
	}
	defer connection.Close()
	s.stall(rpc.NewClient(connection), giveUp)
}

// stall reads one part of a stream, and no more until the server has ended it.
func (s *soak) stall(streamer v2.Streamer, giveUp <-chan struct{}) {
	request := question{model: s.models[0].name, texts: []string{"The"}, parameters: v2.Parameters{"max_new_tokens": int64(900), "ignore_eos": true}}.request()
	ended := make(chan struct{})
	s.stalled.Store(request.ID, ended)
	// Each part repeats the id, so that the stream outgrows the sockets' buffers.
	request.ID += strings.Repeat("-", 32<<10)
	for s.ctx.Err() == nil {
		began := false
		err := streamer.InferStream(s.ctx, request, func(*v2.InferResponse) error {
			began = true
			select {
			case <-ended:
			case <-giveUp:
				return context.Canceled
			case <-s.ctx.Done():
			case <-time.After(patience):
				s.fail("%T: a stalled reader was not cut off", streamer)
			}
			return nil
		})
		switch {
		case began && err != nil:
			s.stalls.Add(1)
			return
		case began || !isRefusal(answer{}, err):
			s.fail("%T: a stalled stream ended with %v", streamer, err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

var (
	alarm         = regexp.MustCompile(`level=ERROR|^panic|^fatal error|DATA RACE`)
	askedForCrash = regexp.MustCompile(`msg="request failed" .* model=crashes .*exit status 3`)
	stalledID     = regexp.MustCompile(` id=([0-9a-f-]{36})--`)
)

// readLog drops the lines that the soak itself causes by the thousand.
func (s *soak) readLog(line string) (keep bool) {
	switch {
	case strings.Contains(line, " kind=overloaded "), askedForCrash.MatchString(line):
		return false
	case alarm.MatchString(line), strings.Contains(line, privatePrompt):
		s.fail("the server printed: %s", line)
		return true
	case strings.Contains(line, " replaced=true"):
		s.replaced.Add(1)
	}
	if id := stalledID.FindStringSubmatch(line); id != nil {
		if ended, found := s.stalled.LoadAndDelete(id[1]); found {
			close(ended.(chan struct{}))
		}
	}
	return !strings.Contains(line, " kind=canceled ") || strings.Contains(line, "--stream-timeout")
}
