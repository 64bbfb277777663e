#include "label/folder_names.h"

#include <fmt/format.h>

#include <set>

#include "base/text.h"
#include "dataset/sorted_folder.h"

namespace vit {
namespace {

constexpr size_t kMostBytes = 200;

std::string safe_name(std::string name) {
  const auto continues_a_character = [&](size_t at) { return (static_cast<unsigned char>(name[at]) & 0xc0U) == 0x80; };
  size_t length = std::min(name.size(), kMostBytes);
  while (length > 0 && continues_a_character(length)) --length;
  name.resize(std::max<size_t>(length, 1), '_');
  for (char& letter : name) {
    if (static_cast<unsigned char>(letter) < ' ' || std::string_view(R"(/\:*?"<>|)").contains(letter)) letter = '_';
  }
  if (name.front() == '.') name.front() = '_';
  if (name.back() == '.' || name.back() == ' ') name.back() = '_';
  return name;
}

}  // namespace

std::vector<std::string> folder_names(const std::vector<std::string>& classes) {
  std::set<std::string> taken{kUnsureFolder, kUnfamiliarFolder, kUntaggedFolder};
  std::vector<std::string> names(classes.size());
  // Those that can keep their names choose first.
  for (const bool keeps_name : {true, false}) {
    for (size_t i = 0; i < classes.size(); ++i) {
      const std::string safe = safe_name(classes[i]);
      if ((safe == classes[i]) != keeps_name) continue;
      names[i] = safe;
      for (int number = 2; !taken.insert(lowercase(names[i])).second; ++number)
        names[i] = fmt::format("{}-{}", safe, number);
    }
  }
  return names;
}

}  // namespace vit
