#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "vit/text.h"

namespace vit {

std::string lowercase(std::string_view text);
/// Of every script. `text` is UTF-8.
std::string unicode_lowercase(std::string_view text);
std::string_view trim(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator);

/// The whole text as a number, or nothing.
std::optional<int64_t> parse_integer(std::string_view text);
std::optional<double> parse_number(std::string_view text);

/// Orders runs of digits by value, so that `2` comes before `10`.
bool natural_less(std::string_view a, std::string_view b);

bool is_ascii(std::string_view text);
bool is_utf8(std::string_view text);

/// From an encoding that iconv knows.
std::string to_utf8(std::string_view text, const std::string& encoding);
constexpr auto kEncodingAdvice =
    "save it as UTF-8, or name its encoding, as in --set data.encoding=gbk (or utf-16, cp1252, …)";

/// `%20` becomes a space.
std::string percent_decoded(std::string_view text);

/// Bytes that are not UTF-8 become `\xNN`, so that distinct names stay distinct.
std::string valid_utf8(std::string_view text);

/// As valid_utf8, without spaces at its ends, and with accents composed: macOS stores them apart.
std::string canonical_name(std::string_view text);

/// Quotes the field where `separator`, a quote or a line break would otherwise change its meaning.
std::string csv_field(std::string_view text, char separator = ',');

/// "a, b, c and 4 more".
std::string first_few(const std::vector<std::string>& items, size_t count = 5);

/// The variable's value; empty if it is not set.
std::string environment(const char* name);

}  // namespace vit
