// x86's instructions in portable C, from SIMDe, for the builds that this processor cannot run.
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#define EMULATED_X86
#define LANES 16

// Debian's SIMDe gives this alias the arguments of the masked instruction.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16
