//go:build race

#include "textflag.h"

// func CompareAndSwap(word *[8]byte, old, new uint64) bool
TEXT ·CompareAndSwap(SB), NOSPLIT, $0-25
	MOVQ word+0(FP), BX
	MOVQ old+8(FP), AX
	MOVQ new+16(FP), CX
	LOCK
	CMPXCHGQ CX, (BX)
	SETEQ ret+24(FP)
	RET

// func LoadWord(word *[8]byte) uint64
TEXT ·LoadWord(SB), NOSPLIT, $0-16
	MOVQ word+0(FP), BX
	MOVQ (BX), AX
	MOVQ AX, ret+8(FP)
	RET
