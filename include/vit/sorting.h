#pragma once

#include <memory>

#include "vit/classifier.h"

namespace vit {

enum class Transfer : uint8_t { copy, link, move };

struct SortOptions {
  std::string out;
  std::vector<std::string> inputs;  ///< Which `out` must lie outside of.
  Transfer transfer = Transfer::copy;
  double min_confidence = 0;
  bool dry_run = false;
};

/// Where a photo went.
struct Placement {
  std::string from;
  std::string to;  ///< Empty with an error.
  bool was_there = false;
  std::string error;
  bool is_outdated = false;  ///< It stays where an earlier sort put it, though it would now go elsewhere.
};

/// Class folders that photos are put into. Nothing there is overwritten, and all that is done is recorded first.
class VIT_API SortedFolder {
 public:
  SortedFolder(const SortOptions& options, const Classifier& classifier);
  SortedFolder(const SortedFolder&) = delete;
  SortedFolder& operator=(const SortedFolder&) = delete;
  ~SortedFolder();

  /// One placement, or one for each tag.
  std::vector<Placement> add(const std::string& path, const Prediction& prediction);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Puts the photos that were moved into `folder` back where they came from.
VIT_API std::vector<Placement> undo_moves(const std::string& folder, bool dry_run = false);

}  // namespace vit
