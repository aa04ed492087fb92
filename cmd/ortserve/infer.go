package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
)

func newInferCommand() *cobra.Command {
	var url, apiKey string
	var assignments []string
	var chat chatFlags
	command := &cobra.Command{
		Use:   "infer MODEL TEXT",
		Short: "Send a text to a running server, and print the answer as it is generated",
		Example: `  ortserve infer smol "The old mill stood" -p max_new_tokens=20
  ortserve infer smol --chat "What is a mill?" --system "Answer in one line."
  ortserve infer tickets "Where is my parcel?"
  ortserve infer smol - -p temperature=0.8 -p 'stop=["\n"]' < prompt.txt`,
		SuggestFor: []string{"chat", "generate", "predict"},
		Args:       wantArguments(2, "a model's name and one quoted text (or - for standard input)"),
		PreRunE:    readClientVariables,
		RunE: func(command *cobra.Command, args []string) error {
			request, err := newTextRequest(args[0], args[1], assignments, command.InOrStdin())
			if err != nil {
				return err
			}
			if err := chat.apply(request); err != nil {
				return err
			}
			client := rest.NewClient(url, withAPIKey(apiKey)...)
			err = printAnswer(command.Context(), client, request, command.OutOrStdout(), command.ErrOrStderr())
			if errors.Is(err, syscall.ECONNREFUSED) {
				return fmt.Errorf("%w; start `ortserve serve`, or give its address with --url", err)
			}
			return err
		},
	}
	command.Flags().StringVar(&url, "url", "http://127.0.0.1:8080", "the server's REST address")
	command.Flags().StringVar(&apiKey, "api-key", "", "the server's API key")
	command.Flags().StringArrayVarP(&assignments, "parameter", "p", nil, "a generation parameter, as NAME=VALUE")
	chat.register(command.Flags())
	return command
}

func printAnswer(ctx context.Context, client *rest.Client, request *v2.InferRequest, out, notes io.Writer) error {
	model, err := client.ModelMetadata(ctx, request.ModelName, "")
	if err != nil {
		return err
	}
	if generatesText(model.Outputs) {
		printer := &textPrinter{out: out, notes: notes}
		defer printer.finish()
		return client.InferStream(ctx, request, printer.print)
	}
	reply, err := inferOnce(ctx, client, model, request)
	if err != nil {
		return err
	}
	printNotes(notes, reply)
	return printOutputs(out, reply.Outputs)
}

func printNotes(notes io.Writer, reply *v2.InferResponse) {
	for _, key := range []string{"ignored_parameters", "warnings", "seed"} {
		if note, found := reply.Parameters[key]; found {
			fmt.Fprintf(notes, "%s: %v\n", key, note)
		}
	}
}

func newTextRequest(model, text string, assignments []string, stdin io.Reader) (*v2.InferRequest, error) {
	if text == "-" {
		data, err := io.ReadAll(stdin)
		if err != nil {
			return nil, err
		}
		text = string(data)
	}
	parameters, err := parseAssignments(assignments)
	if err != nil {
		return nil, err
	}
	return &v2.InferRequest{
		ModelName:  model,
		Parameters: parameters,
		Inputs:     []v2.Tensor{v2.NewBytesTensor("text_inputs", []int64{1}, []string{text})},
		Outputs:    []v2.RequestedOutput{{Name: "generated_text"}},
	}, nil
}

// parseAssignments leaves values as typed; the server knows each one's type.
func parseAssignments(assignments []string) (v2.Parameters, error) {
	parameters := v2.Parameters{}
	for _, assignment := range assignments {
		name, value, found := strings.Cut(assignment, "=")
		if !found {
			return nil, fmt.Errorf("-p %q: write NAME=VALUE, as in max_new_tokens=20", assignment)
		}
		if _, repeated := parameters[name]; repeated {
			return nil, fmt.Errorf(`-p %s is given twice; write several values as a JSON list, as in 'stop=["a", "b"]'`, name)
		}
		parameters[name] = value
	}
	return parameters, nil
}

func withAPIKey(key string) []rest.ClientOption {
	if key == "" {
		return nil
	}
	return []rest.ClientOption{rest.WithHeader("Authorization", "Bearer "+key)}
}

// textPrinter prints the first sequence as it arrives, and any others after it.
type textPrinter struct {
	out, notes io.Writer
	texts      []string
}

func (p *textPrinter) print(part *v2.InferResponse) error {
	if p.texts == nil {
		printNotes(p.notes, part)
	}
	index, _ := part.Parameters["index"].(int64)
	for int64(len(p.texts)) <= index {
		p.texts = append(p.texts, "")
	}
	for _, output := range part.Outputs {
		pieces, err := output.Strings()
		if err != nil {
			return err
		}
		if text := strings.Join(pieces, ""); index > 0 {
			p.texts[index] += text
		} else if _, err := io.WriteString(p.out, text); err != nil {
			return err
		}
	}
	return nil
}

func (p *textPrinter) finish() {
	if p.texts != nil {
		fmt.Fprintln(p.out, strings.Join(p.texts, "\n---\n"))
	}
}
