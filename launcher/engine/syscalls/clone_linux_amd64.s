//go:build !race

#include "textflag.h"

#define SYS_clone 56

// func cloneOnto(flags uintptr, stack *byte, j *job) (result int)
TEXT ·cloneOnto(SB), NOSPLIT|NOFRAME, $0-32
	MOVQ flags+0(FP), DI
	MOVQ stack+8(FP), SI
	MOVQ j+16(FP), R12
	MOVQ $SYS_clone, AX
	SYSCALL
	TESTQ AX, AX
	JEQ  child
	MOVQ AX, result+24(FP)
	RET

child:
	MOVQ R12, 0(SP)
	CALL ·work(SB)
	INT  $3
