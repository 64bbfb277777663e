#include "label/sort_record.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "dataset/row_reader.h"
#include "dataset/sorted_folder.h"

namespace vit {

SortRecord::SortRecord(const fs::path& folder, bool writes) : path_(folder / kSortRecordFile) {
  if (writes) {
    make_folder(folder);
    file_ =
        with_error_prefix(path_.string(), [&] { return std::make_unique<File>(path_, O_RDWR | O_CREAT | O_APPEND); });
    if (flock(file_->descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
      fail("another `vit sort` is writing to {}", folder.string());
  }
  const std::string text = fs::exists(path_) ? read_file(path_) : "";
  // A line that a crash cut short tells of nothing that was done.
  const std::string_view whole(text.data(), text.rfind('\n') + 1);
  if (file_ && whole.size() < text.size()) fs::resize_file(path_, whole.size());
  RowReader reader(whole, ',');
  while (const auto cells = with_error_prefix(path_.string(), [&] { return reader.next(); })) {
    if (cells->size() != 4) fail("{}:{}: the record of what was sorted is damaged", path_.string(), reader.line());
    apply({(*cells)[0], (*cells)[1], (*cells)[2], (*cells)[3]});
  }
}

void SortRecord::add(const Entry& entry) {
  apply(entry);
  if (!file_) return;
  with_error_prefix(path_.string(), [&] {
    file_->append(fmt::format("{},{},{},{}\n", entry.action, csv_field(entry.from.native()),
                              csv_field(entry.to.native()), entry.hash));
    if (entry.action == "move" && fdatasync(file_->descriptor()) != 0) fail("it cannot be written to the disk");
  });
}

void SortRecord::apply(const Entry& entry) {
  for (auto [each, end] = entries_.equal_range(entry.from); each != end;)
    each = each->second.to == entry.to ? entries_.erase(each) : std::next(each);
  if (entry.action != "undo") entries_.emplace(entry.from, entry);
}

}  // namespace vit
