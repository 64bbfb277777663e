#pragma once

#include <map>

#include "base/files.h"

namespace vit {

/// What has been put into a sorted folder. It is a hidden list there, which only grows. One process at a time holds it.
class SortRecord {
 public:
  struct Entry {
    std::string action;  ///< copy, link, move, or undo for a move that was taken back.
    fs::path from;       ///< Absolute.
    fs::path to;         ///< Below the folder.
    std::string hash;    ///< Of the file's bytes.
  };

  /// Unless it `writes`, it changes nothing on the disk.
  SortRecord(const fs::path& folder, bool writes);

  /// By `from`, without the moves that were undone.
  const std::multimap<fs::path, Entry>& entries() const { return entries_; }

  /// A move is on the disk when this returns, since it could not be undone otherwise.
  void add(const Entry& entry);

 private:
  void apply(const Entry& entry);

  fs::path path_;
  std::unique_ptr<File> file_;
  std::multimap<fs::path, Entry> entries_;
};

}  // namespace vit
