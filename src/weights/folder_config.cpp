#include "weights/folder_config.h"

#include "base/error.h"

namespace vit {
namespace {

template <class Work>
auto with_text(const std::string& name, const std::string& text, const Work& work) {
  return with_error_prefix(name, [&] {
    try {
      return work(Document::parse(text));
    } catch (const Document::exception& error) {
      throw Error(error.what());
    } catch (const UsageError& error) {
      throw Error(error.what());
    }
  });
}

template <class Work>
auto with_document(const fs::path& path, const Work& work) {
  return with_text(path, read_file(path), work);
}

void read_own_section(const Document& document, Checkpoint& model) {
  for (const auto& [key, value] : document.value(kOwnSection, Document::object_t()))
    model.config.set(key, Json(value), kOwnSection);
  model.calibration = calibration_in(Json(document.value(kAnswersSection, Document::object())));
}

bool has_text_tower(const Document& config) { return config.value("model_type", "") == "siglip"; }

bool is_timm(const Document& config) { return config.contains("architecture"); }

void read_transformers_folder(const Document& document, const fs::path& folder, Checkpoint& model, const Log& log) {
  read_transformers_config(document, model);
  const auto read = [&](const Document& found) { read_transformers_preprocessor(found, document, model.config); };
  if (const fs::path file = folder / kPreprocessorFile; fs::exists(file)) {
    with_document(file, read);
    return;
  }
  log.warn("{} has no preprocessor_config.json; using the usual preprocessing of {}", folder.string(),
           document.value("model_type", ""));
  read(Document::object());
}

}  // namespace

void read_folder_config(const fs::path& folder, Checkpoint& model, const Log& log) {
  with_document(folder / "config.json", [&](const Document& document) {
    is_timm(document) ? read_timm_config(document, model) : read_transformers_folder(document, folder, model, log);
    read_own_section(document, model);
  });
}

bool read_embedded_config(const Json& metadata, Checkpoint& model) {
  const Json text = metadata.contains("config") ? metadata["config"] : Json();
  if (!text.is_string() || !Document::parse(text.get<std::string>(), nullptr, false).contains(kOwnSection))
    return false;
  with_text("its config", text, [&](const Document& document) {
    read_timm_config(document, model);
    read_own_section(document, model);
  });
  return true;
}

std::vector<fs::path> shards_of(const fs::path& weights) {
  if (!weights.native().ends_with(".index.json")) return {weights};
  return with_document(weights, [&](const Document& index) {
    std::set<fs::path> shards;
    for (const Document& entry : index.at("weight_map")) {
      const fs::path name = entry.get<std::string>();
      if (name != name.filename()) fail("the shard `{}` is not beside it", name.string());
      shards.insert(weights.parent_path() / name);
    }
    return std::vector(shards.begin(), shards.end());
  });
}

void check_family(const fs::path& folder) {
  with_document(folder / "config.json", [](const Document& document) {
    is_timm(document) ? check_timm_config(document) : check_transformers_config(document);
  });
}

std::vector<std::string> side_files(const fs::path& folder) {
  return with_document(folder / "config.json", [](const Document& document) {
    std::vector<std::string> files;
    if (!is_timm(document)) files.emplace_back(kPreprocessorFile);  // timm keeps its preprocessing in config.json.
    if (has_text_tower(document)) files.insert(files.end(), kTokenizerFiles.begin(), kTokenizerFiles.end());
    return files;
  });
}

bool read_text_config(const fs::path& folder, Config& config) {
  return with_document(folder / "config.json", [&](const Document& document) {
    if (has_text_tower(document))
      read_transformers_blocks(document.value("text_config", Document::object()), document, config);
    return has_text_tower(document);
  });
}

}  // namespace vit
