#include <cstdlib>
#include <iostream>

#include "cli/parser.h"

int main(int argc, char** argv) {
  using vit::cli::Program;
  constexpr Program kProgram = Program::VIT_PROGRAM;
  const int status = run_program(kProgram, {argv, static_cast<size_t>(argc)});
  if constexpr (kProgram == Program::whole) return status;  // MPI has to see the process out.
  // Freeing oneDNN's kernels one by one would take a tenth of the time for one picture.
  std::cout.flush();
  std::_Exit(status);
}
