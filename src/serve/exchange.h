#pragma once

#include <fmt/format.h>

#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <vector>

#include "vit/error.h"

// Requests and replies, as the protocols see them.

namespace vit::serve {

using Json = nlohmann::ordered_json;

/// Becomes a reply of {"error"}.
class Refusal : public Error {
 public:
  Refusal(int http_status, const std::string& message) : Error(message), status(http_status) {}
  int status;
};

template <class... Args>
[[noreturn]] void refuse(int status, fmt::format_string<Args...> message, Args&&... args) {
  throw Refusal(status, fmt::format(message, std::forward<Args>(args)...));
}

struct Upload {
  std::string name;
  std::string bytes;
};

struct Request {
  bool is_post = false;
  std::string path;
  std::map<std::string, std::string> query;
  std::function<std::string(const char* name)> header;  ///< Empty if there is none.
  std::string body;
  bool is_form = false;
  std::vector<Upload> files;  ///< Of a form, which has no body.
};

struct Reply {
  std::string body;
  std::string type = "application/json";
  std::map<std::string, std::string> headers;
};

Reply json_reply(const Json& value);
/// A page that can load nothing from elsewhere, and run only scripts that are served apart from it.
Reply page_reply(const char* html);
Reply script_reply(const char* script);

/// Refuses what is no JSON object, or is of a shape that no request has.
Json parse_object(std::string_view text);

std::string to_base64(std::string_view bytes);
/// Also takes a `data:` address. Refuses anything else.
std::string from_base64(std::string_view text);

}  // namespace vit::serve
