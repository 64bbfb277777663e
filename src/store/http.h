#pragma once

#include <functional>
#include <map>
#include <string>

#include "vit/error.h"

namespace vit::http {

/// No answer came, or it broke off.
class Unreachable : public Error {
 public:
  using Error::Error;
};

struct Response {
  long status = 0;
  std::map<std::string, std::string> headers;  ///< Names in lower case.
};

/// Follows redirects within the server, and returns the first answer that is not one.
Response head(std::string url, const std::string& token);

/// Follows all redirects. The token goes to the first server only.
void get(const std::string& url, const std::string& token, const std::function<void(std::string_view)>& receive);

}  // namespace vit::http
