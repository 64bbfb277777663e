#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/context.h"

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

// Both try again a few times if the server is busy or the connection drops, and end with Stopped on request.

/// Follows redirects within the server, and returns the first answer that is not one.
Response head(const std::string& url, const std::string& token, const Context& context);

/// Follows all redirects. The token goes to the first server only. `receive` gets each byte once, whatever was retried.
void get(const std::string& url, const std::string& token, const Context& context,
         const std::function<void(std::string_view)>& receive);

}  // namespace vit::http
