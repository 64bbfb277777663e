#include "task/number_labels.h"

#include <algorithm>
#include <cmath>
#include <regex>

#include "base/error.h"
#include "base/text.h"

namespace vit {
namespace {

/// Up to so many different numbers may well be the names of classes.
constexpr size_t kFewNumbers = 10;
constexpr size_t kFewFractions = 20;

/// Commas that all have three digits after them, or that come with points, may be for thousands.
bool has_decimal_commas(const std::set<std::string>& labels) {
  const std::regex decimal(R"(,(\d{1,2}|\d{4,})\b|\b0,)");
  return std::ranges::none_of(labels, [](const std::string& label) { return label.contains('.'); }) &&
         std::ranges::any_of(labels, [&](const std::string& label) { return std::regex_search(label, decimal); });
}

}  // namespace

std::vector<double> read_numbers(Part& part) {
  const bool has_commas = has_decimal_commas(labels_in(part));
  std::vector<double> numbers;
  for (Sample& sample : part.samples) {
    std::string plain(
        trim(std::string_view(sample.label).substr(0, sample.label.size() - (sample.label.ends_with('%') ? 1 : 0))));
    if (has_commas) std::ranges::replace(plain, ',', '.');
    const std::optional<double> number = parse_number(plain);
    if (!number || !std::isfinite(*number))
      fail("{}: `{}`, for {}, is not a plain number such as 1250.5", part.origin, printable(sample.label),
           sample.source.path);
    sample.label = std::move(plain);
    numbers.push_back(*number);
  }
  return numbers;
}

bool looks_measured(const Part& part) {
  constexpr size_t kLongest = 40;
  const std::regex amount(R"((\$|€|£)?[-+]?[\d.,]*\d(e[-+]?\d+)? ?(%|€|°|[a-zA-Z]{1,3})?)");
  const std::regex fraction(R"([.,]0*[1-9])");
  const std::set<std::string> labels = labels_in(part);
  if (!std::ranges::all_of(
          labels, [&](const std::string& label) { return label.size() < kLongest && std::regex_match(label, amount); }))
    return false;
  const bool has_fractions =
      std::ranges::any_of(labels, [&](const std::string& label) { return std::regex_search(label, fraction); });
  const bool mostly_distinct = 2 * labels.size() > part.samples.size();
  return has_fractions ? mostly_distinct || labels.size() > kFewFractions
                       : mostly_distinct && labels.size() > kFewNumbers;
}

}  // namespace vit
