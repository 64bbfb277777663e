#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vit/error.h"

namespace vit {

template <class Kind = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Kind(fmt::format(message, std::forward<Args>(args)...));
}

/// Ends a switch that covers every enumerator. With no `default`, the compiler names any case that is missing.
[[noreturn]] inline void unreachable() { throw std::logic_error("an enumerator is out of range"); }

/// Runs `work`, and puts `subject` (a file, usually) before the message of whatever it throws.
template <class Work>
auto with_error_prefix(std::string_view subject, const Work& work) {
  try {
    return work();
  } catch (const Stopped&) {
    throw;
  } catch (const UsageError& error) {
    fail<UsageError>("{}: {}", subject, error.what());
  } catch (const Error& error) {
    fail("{}: {}", subject, error.what());
  }
}

}  // namespace vit
