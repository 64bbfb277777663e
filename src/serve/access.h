#pragma once

#include <string>

namespace vit::serve {

/// Who may use a server.
struct Access {
  std::string host;  ///< That it listens on.
  std::string key;   ///< Empty for none.
  bool admits_anyone = false;
};

/// What a request's headers say of its sender; empty where they do not.
struct Caller {
  std::string host;
  std::string origin;
  std::string authorization;
};

/// Throws UsageError if the server would be open to a network without anyone having asked for that.
void require_safe(const Access& access);

/// Throws Refusal for a request that a web page of another site has made a browser send.
void refuse_other_sites(const Access& access, const Caller& caller);

/// Throws Refusal.
void require_key(const Access& access, const Caller& caller);

}  // namespace vit::serve
