package weights

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// The opcodes that torch.save writes for a dictionary of tensors, in pickle
// protocols 2 to 5, named as Python's pickle module names them.
const (
	opMark            = '('
	opEmptyTuple      = ')'
	opStop            = '.'
	opBinFloat        = 'G'
	opBinInt          = 'J'
	opBinInt1         = 'K'
	opBinInt2         = 'M'
	opNone            = 'N'
	opBinPersID       = 'Q'
	opReduce          = 'R'
	opBinUnicode      = 'X'
	opBuild           = 'b'
	opGlobal          = 'c'
	opBinGet          = 'h'
	opLongBinGet      = 'j'
	opBinPut          = 'q'
	opLongBinPut      = 'r'
	opSetItem         = 's'
	opTuple           = 't'
	opSetItems        = 'u'
	opEmptyDict       = '}'
	opProto           = 0x80
	opTuple1          = 0x85
	opTuple2          = 0x86
	opTuple3          = 0x87
	opNewTrue         = 0x88
	opNewFalse        = 0x89
	opLong1           = 0x8a
	opShortBinUnicode = 0x8c
	opStackGlobal     = 0x93
	opMemoize         = 0x94
	opFrame           = 0x95
)

// maxOpcodes bounds time and memory together, since no opcode makes more than
// one small value. A tensor takes about 35.
const maxOpcodes = 1 << 21

var errCorruptPickle = errors.New("its pickle is corrupt; " + copyAgain)

// A pickled value is nil, a bool, an int64, a string, one of these two, or
// what [findGlobal] and [call] give.
type (
	tuple []any
	// dict holds keys and values in turn.
	dict struct{ items []any }
)

// unpickler reads a pickle as data. It imports and runs nothing, and never
// recurses into a value.
type unpickler struct {
	data  []byte
	stack []any
	marks []int
	memo  map[uint64]any
	err   error
}

func unpickle(data []byte) (any, error) {
	u := &unpickler{data: data, memo: map[uint64]any{}}
	for range maxOpcodes {
		opcode := byte(u.number(1))
		if opcode == opStop {
			value := u.pop()
			return value, u.err
		}
		if u.step(opcode); u.err != nil {
			return nil, u.err
		}
	}
	return nil, fmt.Errorf("its pickle has over %d opcodes; %s", maxOpcodes, saveAgain)
}

func (u *unpickler) step(opcode byte) {
	switch opcode {
	case opProto:
		u.take(1)
	case opFrame:
		u.take(8)
	case opMark:
		u.marks = append(u.marks, len(u.stack))
	case opNone:
		u.push(nil)
	case opNewTrue, opNewFalse:
		u.push(opcode == opNewTrue)
	case opBinInt1:
		u.push(u.unsigned(1))
	case opBinInt2:
		u.push(u.unsigned(2))
	case opBinInt:
		u.push(u.signed(4))
	case opLong1:
		u.push(u.signed(u.number(1)))
	case opBinFloat:
		// No part of a tensor is a fraction.
		u.take(8)
		u.push(nil)
	case opShortBinUnicode:
		u.push(string(u.take(u.number(1))))
	case opBinUnicode:
		u.push(string(u.take(u.number(4))))
	case opEmptyTuple:
		u.push(tuple{})
	case opTuple1, opTuple2, opTuple3:
		u.push(u.popMany(int(opcode-opTuple1) + 1))
	case opTuple:
		u.push(u.popToMark())
	case opEmptyDict:
		u.push(&dict{})
	case opSetItem:
		u.setItems(u.popMany(2))
	case opSetItems:
		u.setItems(u.popToMark())
	case opBinPut:
		u.memo[u.number(1)] = u.top()
	case opLongBinPut:
		u.memo[u.number(4)] = u.top()
	case opMemoize:
		u.memo[uint64(len(u.memo))] = u.top()
	case opBinGet:
		u.recall(u.number(1))
	case opLongBinGet:
		u.recall(u.number(4))
	case opGlobal:
		u.pushResult(findGlobal(u.line(), u.line()))
	case opStackGlobal:
		name, module := expect[string](u, u.pop()), expect[string](u, u.pop())
		u.pushResult(findGlobal(module, name))
	case opBinPersID:
		u.pushResult(findStorage(expect[tuple](u, u.pop())))
	case opReduce:
		arguments, function := expect[tuple](u, u.pop()), expect[global](u, u.pop())
		u.pushResult(call(function, arguments))
	case opBuild:
		// This sets a state dictionary's _metadata, which has no bearing on its tensors.
		u.pop()
		expect[*dict](u, u.top())
	default:
		u.fail(fmt.Errorf("its pickle has the opcode %#02x, which no dictionary of tensors needs; %s", opcode, saveAgain))
	}
}

func (u *unpickler) fail(err error) {
	if u.err == nil {
		u.err = err
	}
}

func expect[T any](u *unpickler, value any) T {
	typed, ok := value.(T)
	if !ok {
		u.fail(errCorruptPickle)
	}
	return typed
}

func (u *unpickler) take(n uint64) (taken []byte) {
	if n > uint64(len(u.data)) {
		u.fail(errCorruptPickle)
		return nil
	}
	taken, u.data = u.data[:n], u.data[n:]
	return taken
}

func (u *unpickler) line() string {
	line, rest, found := bytes.Cut(u.data, []byte{'\n'})
	if u.data = rest; !found {
		u.fail(errCorruptPickle)
	}
	return string(line)
}

func (u *unpickler) number(width uint64) uint64 {
	var padded [8]byte
	if copy(padded[:], u.take(width)); width > 8 {
		u.fail(errCorruptPickle)
	}
	return binary.LittleEndian.Uint64(padded[:])
}

func (u *unpickler) unsigned(width uint64) int64 { return int64(u.number(width)) }

func (u *unpickler) signed(width uint64) int64 {
	unused := 64 - 8*width
	return int64(u.number(width)) << unused >> unused
}

func (u *unpickler) push(value any) { u.stack = append(u.stack, value) }

func (u *unpickler) pushResult(value any, err error) {
	u.fail(err)
	u.push(value)
}

func (u *unpickler) popMany(n int) tuple {
	if n < 0 || n > len(u.stack) {
		u.fail(errCorruptPickle)
		return make(tuple, max(n, 0))
	}
	popped := slices.Clone(u.stack[len(u.stack)-n:])
	u.stack = u.stack[:len(u.stack)-n]
	return popped
}

func (u *unpickler) pop() any { return u.popMany(1)[0] }

func (u *unpickler) top() any {
	value := u.pop()
	u.push(value)
	return value
}

func (u *unpickler) popToMark() tuple {
	if len(u.marks) == 0 {
		u.fail(errCorruptPickle)
		return nil
	}
	mark := u.marks[len(u.marks)-1]
	u.marks = u.marks[:len(u.marks)-1]
	return u.popMany(len(u.stack) - mark)
}

func (u *unpickler) setItems(items tuple) {
	into, isDict := u.top().(*dict)
	if !isDict || len(items)%2 != 0 {
		u.fail(errCorruptPickle)
		return
	}
	into.items = append(into.items, items...)
}

func (u *unpickler) recall(index uint64) {
	value, found := u.memo[index]
	if !found {
		u.fail(errCorruptPickle)
	}
	u.push(value)
}
