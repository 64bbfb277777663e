#include "report/event_file.h"

#include <fcntl.h>

#include <algorithm>
#include <bit>
#include <chrono>

#include "base/error.h"
#include "base/protobuf.h"

namespace vit {
namespace {

constexpr std::string_view kPrefix = "events.out.tfevents.";
constexpr std::string_view kSuffix = ".vit";

enum EventField : uint8_t { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5 };

double now() { return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count(); }

/// CRC-32C, masked as TFRecord files have it.
std::string checksum(std::string_view bytes) {
  uint32_t sum = ~0U;
  for (const char byte : bytes) {
    sum ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) sum = sum >> 1 ^ (sum & 1) * 0x82F63B78U;
  }
  return std::string(bytes_of(std::rotr(~sum, 15) + 0xA282EAD8U));
}

std::string record_of(Proto event) {
  const std::string& payload = event.float64(kWallTime, now()).bytes();
  const std::string length(bytes_of(uint64_t{payload.size()}));
  return length + checksum(length) + payload + checksum(payload);
}

}  // namespace

EventFile::EventFile(const fs::path& folder) : path_(folder / fmt::format("{}{:.0f}{}", kPrefix, now(), kSuffix)) {
  for (const fs::path& old : fs::directory_iterator(folder)) {
    if (old.filename().native().starts_with(kPrefix) && old.extension() == kSuffix) fs::remove(old);
  }
  file_ = with_error_prefix("cannot write " + path_.string(),
                            [&] { return std::make_unique<File>(path_, O_WRONLY | O_CREAT); });
  append(record_of(Proto().text(kFileVersion, "brain.Event:2")));
}

void EventFile::update(const History& history) {
  std::string records;
  for (const auto& [step, figures] : history) {
    for (const auto& [name, value] : figures) {
      if (!written_.emplace(step, name).second) continue;
      std::string tag = name;
      std::ranges::replace(tag, '_', '/');  // TensorBoard groups its charts by what comes before the slash.
      const Proto summary = Proto().message(1, Proto().text(1, tag).float32(2, static_cast<float>(value)));
      records += record_of(Proto().integer(kStep, step).message(kSummary, summary));
    }
  }
  append(records);
}

void EventFile::append(const std::string& records) const {
  with_error_prefix("cannot write " + path_.string(), [&] { file_->append(records); });
}

}  // namespace vit
