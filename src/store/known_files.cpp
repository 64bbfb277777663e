#include "store/known_files.h"

#include <chrono>
#include <nlohmann/json.hpp>

#include "base/random.h"
#include "config/fields.h"
#include "image/pixel_survey.h"

namespace vit {
namespace {

/// File times tick in steps of up to two seconds, so a younger file could change again and keep its time.
constexpr int64_t kSecondsToSettle = 3;

/// Nothing if the file's version cannot vouch for its contents.
std::optional<uint64_t> key_of(const Source& source) {
  const FileVersion version = source.archive ? source.archive->version() : version_of(source.path);
  const int64_t now = std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
  const bool is_stream = version.size == 0;  // Such as a pipe, which gives other bytes each time.
  if (is_stream || now - version.changed_seconds < kSecondsToSettle) return std::nullopt;
  uint64_t key = hash_bytes(absolute_path(source.path).native(), source.entry);
  for (const int64_t part : {version.inode, version.size, version.changed_seconds, version.changed_nanoseconds})
    key = mix(key, part);
  return key;
}

uint64_t identity_of_decoding(const Preprocessor& preprocessor) {
  return hash_bytes(to_json({.preprocess = {.reading = preprocessor.settings().reading}})["preprocess"].dump(),
                    preprocessor.decoded_side());
}

}  // namespace

KnownFiles::KnownFiles(const std::optional<CacheFolder>& cache, Preprocessor preprocessor)
    : preprocessor_(std::move(preprocessor)),
      hashes_(cache, hash_bytes("files"), sizeof(uint64_t)),
      looks_(cache, identity_of_decoding(preprocessor_), sizeof(Look)) {}

std::optional<uint64_t> KnownFiles::hash_of(const Source& source) const {
  const auto key = hashes_.is_kept() ? key_of(source) : std::nullopt;
  uint64_t hash = 0;
  return key && hashes_.get(*key, &hash) ? std::optional(hash) : std::nullopt;
}

std::string KnownFiles::read(Sample& sample) {
  const auto key = hashes_.is_kept() ? key_of(sample.source) : std::nullopt;  // Before it is read, in case it changes.
  std::string bytes = sample.source.read();
  sample.hash = hash_bytes(bytes);
  if (uint64_t known = 0; key && !hashes_.get(*key, &known)) hashes_.put(*key, &sample.hash);
  return bytes;
}

Image KnownFiles::inspect(Sample& sample) {
  const auto recall = [&] {
    Look look;
    if (!looks_.get(sample.hash, &look)) return false;
    sample.perceptual_hash = look.perceptual_hash;
    sample.plain = look.plain;
    return true;
  };
  if (const auto hash = hash_of(sample.source)) {
    sample.hash = *hash;
    if (recall()) return {};
  }
  const std::string bytes = read(sample);
  if (recall()) return {};  // It was moved or copied.

  Image picture = preprocessor_.decoded(bytes);
  const Look look{perceptual_hash_of(picture), is_plain(picture)};
  sample.perceptual_hash = look.perceptual_hash;
  sample.plain = look.plain;
  looks_.put(sample.hash, &look);
  return picture;
}

}  // namespace vit
