#include "serve/access.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>
#include <strings.h>

#include "serve/exchange.h"

namespace vit::serve {
namespace {

bool is_loopback(const std::string& name) {
  in_addr four{};
  in6_addr six{};
  if (inet_pton(AF_INET, name.c_str(), &four) == 1) return ntohl(four.s_addr) >> 24U == IN_LOOPBACKNET;
  if (inet_pton(AF_INET6, name.c_str(), &six) == 1) return IN6_IS_ADDR_LOOPBACK(&six);
  return strcasecmp(name.c_str(), "localhost") == 0;
}

/// Of `name:port` or `[address]:port`. A tunnel may well change the port.
std::string name_in(const std::string& host) {
  return host.starts_with('[') ? host.substr(1, host.find(']') - 1) : host.substr(0, host.find(':'));
}

}  // namespace

void require_safe(const Access& access) {
  if (access.admits_anyone && !access.key.empty()) throw UsageError("VIT_API_KEY is set, so leave out --no-auth");
  if (is_loopback(access.host) || !access.key.empty() || access.admits_anyone) return;
  throw UsageError(fmt::format(
      "other machines can reach --host {}. Set VIT_API_KEY to a secret for clients to send, or add --no-auth",
      access.host));
}

void refuse_other_sites(const Access& access, const Caller& caller) {
  // A site can point its own name at this machine. With a key, that gains it nothing.
  const bool trusts_locals = access.key.empty() && !access.admits_anyone;
  if (trusts_locals && !caller.host.empty() && !is_loopback(name_in(caller.host)))
    refuse(403, "this server answers only as localhost; behind a proxy, start it with VIT_API_KEY or --no-auth");
  const bool is_own_page = caller.origin == "http://" + caller.host || caller.origin == "https://" + caller.host;
  if (!caller.origin.empty() && !is_own_page) refuse(403, "pages of other sites may not call this server");
}

void require_key(const Access& access, const Caller& caller) {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string& given = caller.authorization;
  const bool is_right = given.size() == kScheme.size() + access.key.size() &&
                        strncasecmp(given.data(), kScheme.data(), kScheme.size()) == 0 &&
                        CRYPTO_memcmp(&given[kScheme.size()], access.key.data(), access.key.size()) == 0;
  if (!access.key.empty() && !is_right) refuse(401, "send the server's key, as `Authorization: Bearer KEY`");
}

}  // namespace vit::serve
