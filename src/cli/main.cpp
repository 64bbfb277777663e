#include "cli/parser.h"

int main(int argc, char** argv) {
  return vit::cli::run_program(vit::cli::Program::VIT_PROGRAM, {argv, static_cast<size_t>(argc)});
}
