#pragma once

#include <cstdint>
#include <span>

namespace vit::cli {

/// `vit`, or `vit-run`, which has only the commands that run a model.
enum class Program : uint8_t { whole, runner };

/// Returns the exit status.
int run_program(Program program, std::span<char*> arguments);

}  // namespace vit::cli
