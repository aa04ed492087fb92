// Package codecs is the path from a request for a text model to a typed call,
// and from its result to a reply. Every API takes this one path, so a parameter
// means the same in all of them.
//
// To write a runtime for text, implement [Generator] or [Encoder], and make a
// [TextModel] of it with a [GenerationCodec] or an [EncoderCodec]. The codec
// checks each request against the table of parameters and applies the defaults.
// [Infer] and [InferStream] then answer V2. A model that takes plain tensors
// uses package arrays instead.
//
// To embed the server, give a [Backend] to packages tgi, openai and endpoints,
// which return their APIs' routes.
//
// Structs here may gain fields, so write their literals with names. Interfaces
// gain no methods: a new ability is another interface, such as [ChatRenderer].
package codecs
