// Dividing the lowest integer by -1 wraps round on ARM and on a GPU, as every
// other integer overflow does. On x86 it raises SIGFPE, and ONNX Runtime's Div
// and Mod check only for zero, so one request's values could end the process.
#define _GNU_SOURCE
#include "shim.h"

#if defined(__linux__) && defined(__x86_64__)
#include <signal.h>
#include <ucontext.h>

static struct sigaction previous;

// The dividend is the lowest integer, sign-extended from RAX into RDX. Clearing
// RDX negates it, and the same instruction then gives the wrapped quotient and
// no remainder. A division by zero faults again, and is passed on.
static void wrap_division(int number, siginfo_t *info, void *context) {
  greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  int is_lowest_64 = registers[REG_RAX] == INT64_MIN && registers[REG_RDX] == -1;
  int is_lowest_32 = (int32_t)registers[REG_RAX] == INT32_MIN && (int32_t)registers[REG_RDX] == -1;
  if (info->si_code == FPE_INTDIV && (is_lowest_64 || is_lowest_32)) {
    registers[REG_RDX] = 0;
  } else if (previous.sa_flags & SA_SIGINFO) {
    previous.sa_sigaction(number, info, context);
  } else {
    sigaction(number, &previous, NULL);
  }
}

void shim_wrap_division(void) {
  // Go needs every handler to run on the signal stack.
  struct sigaction action = {.sa_sigaction = wrap_division, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
  sigfillset(&action.sa_mask);
  sigaction(SIGFPE, &action, &previous);
}
#else
void shim_wrap_division(void) {}
#endif
