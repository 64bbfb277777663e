#include "base/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <iconv.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <ranges>
#include <utility>

#include "base/error.h"

namespace vit {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

template <class Number>
std::optional<Number> parse_whole(std::string_view text) {
  Number value{};
  const char* const first = std::to_address(text.begin());
  const auto [end, error] = std::from_chars(first, first + text.size(), value);
  if (error != std::errc() || end != first + text.size()) return std::nullopt;
  return value;
}

/// Removes the leading digits from `text` and returns them without their leading zeros.
std::string_view take_number(std::string_view& text) {
  const auto length = static_cast<size_t>(std::ranges::find_if_not(text, is_digit) - text.begin());
  const std::string_view digits = text.substr(0, length);
  text.remove_prefix(length);
  return digits.substr(std::min(digits.find_first_not_of('0'), length));
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::ranges::iota(row, 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

/// Copies `text`, with the bytes that are not UTF-8 and the characters that `escaped` picks as `\xNN`.
std::string escape(std::string_view text, bool (*escaped)(int32_t)) {
  std::string result;
  while (!text.empty()) {
    int32_t code = 0;
    const auto length = utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
    const std::string_view bytes = text.substr(0, length > 0 ? static_cast<size_t>(length) : 1);
    if (length > 0 && !escaped(code)) {
      result += bytes;
    } else {
      for (const char byte : bytes) result += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
    }
    text.remove_prefix(bytes.size());
  }
  return result;
}

}  // namespace

std::string lowercase(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return result;
}

std::string unicode_lowercase(std::string_view text) {
  uint8_t* mapped = nullptr;
  const auto length = utf8proc_map_custom(
      reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &mapped, UTF8PROC_COMPOSE,
      [](int32_t code, void*) { return utf8proc_tolower(code); }, nullptr);
  const std::unique_ptr<uint8_t, decltype(&std::free)> owned(mapped, &std::free);
  if (length < 0) throw Error(utf8proc_errmsg(length));
  return {reinterpret_cast<const char*>(mapped), static_cast<size_t>(length)};
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (const auto part : std::views::split(text, separator)) parts.emplace_back(part.begin(), part.end());
  return parts;
}

std::optional<int64_t> parse_integer(std::string_view text) { return parse_whole<int64_t>(text); }

std::optional<double> parse_number(std::string_view text) {
  const auto value = parse_whole<double>(text);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

bool natural_less(std::string_view a, std::string_view b) {
  std::string_view left = a;
  std::string_view right = b;
  while (!left.empty() && !right.empty()) {
    if (is_digit(left[0]) && is_digit(right[0])) {
      const std::string_view x = take_number(left);
      const std::string_view y = take_number(right);
      if (x != y) return x.size() != y.size() ? x.size() < y.size() : x < y;
    } else {
      if (left[0] != right[0]) return left.substr(0, 1) < right.substr(0, 1);
      left.remove_prefix(1);
      right.remove_prefix(1);
    }
  }
  return left.empty() && right.empty() ? a < b : left.empty();
}

std::string nearest(std::string_view word, const std::vector<std::string>& candidates) {
  return std::ranges::min(candidates, {}, [&](const std::string& other) { return edit_distance(word, other); });
}

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
}

bool is_utf8(std::string_view text) { return is_ascii(text) || valid_utf8(text) == text; }

std::string to_utf8(std::string_view text, const std::string& encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1)
    fail<UsageError>("data.encoding: `{}` is not a known encoding", encoding);
  std::string source(text);
  std::string result(4 * text.size(), '\0');
  char* from = source.data();
  char* to = result.data();
  size_t unread = source.size();
  size_t room = result.size();
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  if (unread > 0) fail("it is not in {}, as data.encoding says", encoding);
  result.resize(result.size() - room);
  return result;
}

std::string percent_decoded(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    uint8_t byte = 0;
    const char* digits = std::to_address(text.begin()) + i + 1;
    const bool escaped =
        text[i] == '%' && i + 2 < text.size() && std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    result += escaped ? static_cast<char>(byte) : text[i];
    i += escaped ? 2 : 0;
  }
  return result;
}

std::string valid_utf8(std::string_view text) {
  return escape(text, [](int32_t) { return false; });
}

std::string shell_word(std::string_view word) {
  const auto safe = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("-_./=:,@").contains(static_cast<char>(c));
  };
  if (!word.empty() && std::ranges::all_of(word, safe)) return std::string(word);
  std::string text = "'";
  for (const char c : word) text += c == '\'' ? "'\\''" : std::string(1, c);
  return text + "'";
}

std::string canonical_name(std::string_view text) {
  const std::unique_ptr<uint8_t, decltype(&std::free)> composed(
      utf8proc_NFC(reinterpret_cast<const uint8_t*>(valid_utf8(text).c_str())), &std::free);
  if (!composed) throw std::bad_alloc();
  std::string_view name = reinterpret_cast<const char*>(composed.get());
  // No-break, ideographic and zero-width spaces come along with pasted text.
  constexpr std::array<std::string_view, 4> kSpaces{" ", "\u00a0", "\u3000", "\u200b"};
  for (size_t before = 0; std::exchange(before, name.size()) != name.size();) {
    for (const std::string_view space : kSpaces) {
      if (name != space && name.starts_with(space)) name.remove_prefix(space.size());
      if (name != space && name.ends_with(space)) name.remove_suffix(space.size());
    }
  }
  return std::string(name);
}

std::string printable(std::string_view text) {
  return escape(text, [](int32_t code) { return code < 0x20 || (code >= 0x7f && code < 0xa0); });
}

std::string csv_field(std::string_view text, char separator) {
  if (text.find_first_of(std::string{separator, '"', '\r', '\n'}) == std::string_view::npos && trim(text) == text) {
    return std::string(text);
  }
  return fmt::format("\"{}\"", fmt::join(split(text, '"'), "\"\""));
}

std::string first_few(const std::vector<std::string>& items, size_t count) {
  const std::string shown = fmt::format("{}", fmt::join(items | std::views::take(count), ", "));
  return items.size() > count ? fmt::format("{} and {} more", shown, items.size() - count) : shown;
}

std::string format_duration(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 10) return fmt::format("{:.1f} s", seconds);
  if (whole < 60) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
  return fmt::format("{} h {} min", whole / 3600, whole % 3600 / 60);
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace vit
