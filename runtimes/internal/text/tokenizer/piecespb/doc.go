// Package piecespb is the part of SentencePiece's ModelProto that transformers reads.
package piecespb

//go:generate go run ../../../../../v2/internal/protogen pieces.proto
