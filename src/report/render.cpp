// What the commands print, but for scores and answers.

#include "vit/render.h"

#include <ranges>

#include "base/text.h"
#include "metrics/tag_scorer.h"
#include "report/headline.h"
#include "report/printing.h"

namespace vit {
namespace {

/// A heading with the count, and the first few rows.
template <class Item, class Describe>
std::string findings_text(const char* title, const std::vector<Item>& items, const Describe& describe) {
  std::string text = line("\n{}: {}", title, items.empty() ? "none" : std::to_string(items.size()));
  for (const Item& item : items | std::views::take(kRowsShown)) text += line("  {}", printable(describe(item)));
  if (std::ssize(items) > kRowsShown) text += line("  and {} more, which --json lists", items.size() - kRowsShown);
  return text;
}

Json audit_json(const Audit& audit) {
  const auto sets_where = [&](bool Duplicates::* property) {
    Json sets = Json::array();
    for (const Duplicates& set : audit.duplicates | std::views::filter(property)) sets.push_back(set.paths);
    return sets;
  };
  const auto unreadable = [](const UnreadableFile& file) { return Json{{"path", file.path}, {"error", file.error}}; };
  const auto suspect = [](const SuspectLabel& item) {
    return Json{
        {"path", item.path}, {"label", item.label}, {"suggested", item.suggested}, {"confidence", item.confidence}};
  };
  const auto tiny = [](const ClassSize& size) { return Json{{"label", size.label}, {"images", size.images}}; };
  return {{"images", audit.images},
          {"classes", audit.classes},
          {"unreadable", json_list(audit.unreadable, unreadable)},
          {"duplicates", json_list(audit.duplicates, [](const Duplicates& set) { return set.paths; })},
          {"exact_duplicates", sets_where(&Duplicates::exact)},
          {"duplicates_across_classes", sets_where(&Duplicates::across_classes)},
          {"duplicates_across_splits", sets_where(&Duplicates::across_splits)},
          {"labels_checked", audit.labels_checked},
          {"suspect_labels", json_list(audit.suspect_labels, suspect)},
          {"tiny_classes", json_list(audit.tiny_classes, tiny)}};
}

std::string plain_text(const Json& value) {
  if (!value.is_array()) return printable(value.is_string() ? value.get<std::string>() : value.dump());
  std::vector<std::string> items;
  for (const Json& item : value) items.push_back(plain_text(item));
  return first_few(items, 12);
}

}  // namespace

std::string render(const Audit& audit, const std::string& report, Format format) {
  if (format == Format::json) return json_line(audit_json(audit));
  std::string text = audit.task == TaskKind::multiclass && audit.classes > 0
                         ? line("{} images in {} classes", audit.images, audit.classes)
                         : line("{} images", audit.images);
  text += findings_text("Unreadable files", audit.unreadable,
                        [](const UnreadableFile& file) { return file.path + ": " + file.error; });
  text += findings_text("Sets of duplicates", audit.duplicates,
                        [](const Duplicates& set) { return describe(set) + ": " + first_few(set.paths, 3); });
  if (audit.labels_checked) {
    text += findings_text("Suspect labels", audit.suspect_labels, [](const SuspectLabel& item) {
      return fmt::format("{}: {}, but {} {} ({})", item.path, or_no_tags(item.label),
                         item.confidence > 0.5 ? "looks like" : "could be", or_no_tags(item.suggested),
                         percent(item.confidence));
    });
  }
  if (audit.task != TaskKind::regression && audit.classes > 0)
    text += findings_text("Tiny classes", audit.tiny_classes, [](const ClassSize& size) {
      return fmt::format("{}: {} to train on", size.label, size.images);
    });
  return text + line("\n{}", report.empty() ? "--report audit.html shows the pictures"
                                            : "The pictures are in " + printable(report));
}

std::string render(const Placement& placement, Format format) {
  const auto& [from, to, was_there, error, is_outdated] = placement;
  if (format == Format::json)
    return json_line(error.empty() ? Json{{"path", from}, {"to", to}, {"was_there", was_there}}
                                   : Json{{"path", from}, {"error", error}});
  return error.empty() ? line("{}\t{}{}", printable(from), printable(to), was_there ? "\t(already there)" : "") : "";
}

std::string render(const ToLabel& photos, Format format) {
  if (format == Format::json) return json_line({{"paths", photos.paths}});
  std::string text;
  for (const std::string& path : photos.paths) text += line("{}", printable(path));
  return text;
}

std::string render(const Exported& exported, Format format) {
  return format == Format::json ? json_line({{"export", exported.path}}) : line("Wrote {}", printable(exported.path));
}

std::string render(const EmbeddingSummary& summary, Format format) {
  if (format == Format::json) {
    return json_line({{"features", summary.features_file},
                      {"paths", summary.paths_file},
                      {"images", summary.images},
                      {"dimensions", summary.dimensions},
                      {"skipped", summary.skipped}});
  }
  return line("Wrote {} x {} features to {}, and their paths to {}", summary.images, summary.dimensions,
              printable(summary.features_file), printable(summary.paths_file));
}

std::string render(const Description& description, Format format) {
  Json fields;
  for (const auto& [name, value] : description) fields[name] = Json::parse(value);
  if (format == Format::json) return json_line(fields);
  std::string text;
  for (const auto& field : fields.items()) {
    if (!field.value().is_object()) {
      text += line("{:23} {}", field.key(), plain_text(field.value()));
      continue;
    }
    text += line("{}", field.key());
    for (const auto& inner : field.value().items())
      text += line("  {:21} {}", printable(inner.key()), plain_text(inner.value()));
  }
  return text;
}

}  // namespace vit
