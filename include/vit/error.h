#pragma once

#include <stdexcept>

#include "vit/api.h"

namespace vit {

/// Every failure that the library reports. The message names the file and the cause, and is fit to show as it is.
class VIT_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The request or its config is wrong; nothing was done.
class VIT_API UsageError : public Error {
 public:
  using Error::Error;
};

/// Training was asked to stop. Its work is saved, and the run can be resumed.
class VIT_API Stopped : public Error {
 public:
  using Error::Error;
};

}  // namespace vit
