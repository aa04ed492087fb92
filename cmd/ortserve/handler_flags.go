package main

import (
	"github.com/spf13/pflag"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/handler"
)

// handlerFlags say how a model's handler.star or handler.py runs.
type handlerFlags struct {
	options handler.Options
	mode    string
}

// register has the flags that pull needs too.
func (f *handlerFlags) register(flags *pflag.FlagSet) {
	f.options = f.options.WithDefaults()
	choiceVar(flags, &f.mode, "handler", []string{"auto", "none"}, "whether to use a model's handler.star or handler.py")
	flags.BoolVar(&f.options.TrustPython, "trust-python", false, "run handler.py and install its requirements.txt, with all of the server's rights")
	flags.StringVar(&f.options.Python, "python", f.options.Python, "interpreter for handler.py")
}

func (f *handlerFlags) registerLimits(flags *pflag.FlagSet) {
	o := &f.options
	countVar(flags, &o.Workers, "python-workers", o.Workers, 1, "processes for each model's handler.py")
	flags.DurationVar(&o.StartTimeout, "python-start-timeout", o.StartTimeout, "time for a worker to load handler.py")
	flags.DurationVar(&o.EndpointTimeout, "endpoint-timeout", o.EndpointTimeout, "time for one call to an EndpointHandler")
	flags.DurationVar(&o.HookTimeout, "hook-timeout", o.HookTimeout, "time for one call to a hook")
	countVar(flags, &o.MaxSteps, "max-starlark-steps", o.MaxSteps, 1, "steps in one call to a hook in handler.star")
	flags.Var((*byteSize)(&o.MaxMemory), "max-starlark-memory", "growth of the heap during one call to a hook in handler.star")
	flags.Var((*byteSize)(&o.MaxValueBytes), "max-handler-bytes", "size of the value that a handler returns, as JSON")
}

func (f *handlerFlags) newHandlers(host runtimes.Host) runtimes.Handlers {
	f.options.Ignore = f.mode == "none"
	return handler.New(host, f.options)
}
