// Package codecs has the types that a request for a text model and its reply
// are made of. Every API takes one path, so a parameter means the same in all:
//
//	API -> [Backend] -> hooks -> package resolve -> pipeline
//
// Packages tensors, openai, tgi and endpoints each turn one API's wire form into
// a [Request], and a [Result] back. Package params is the table of parameters.
// Package resolve checks a request against it, applies the defaults and makes
// one typed call on a pipeline. A model that takes plain tensors uses package
// arrays instead.
//
// Structs here may gain fields, so write their literals with names.
package codecs
