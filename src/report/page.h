#pragma once

#include <nlohmann/json_fwd.hpp>
#include <span>

#include "config/settings.h"
#include "dataset/source.h"
#include "image/image.h"

// What the HTML pages share. A page is one file with no scripts, and everything put into it is escaped.

namespace vit {

/// `body` is an inja template. `data["title"]` heads the page.
std::string render_page(std::string_view body, const nlohmann::json& data);

std::string data_url(const Image& image);

/// A small data URL for each file; an empty one if it can no longer be read.
std::vector<std::string> thumbnails(std::span<const Source> files, const PixelReading& reading);

/// The last folder and the name, which is as much of a path as a caption has room for.
std::string short_path(const std::string& path);

/// Refuses, before the work that the page is about, to replace someone else's file, or to write in a folder that is
/// missing or is among `data`.
void check_page_name(const fs::path& path, const std::vector<std::string>& data);

}  // namespace vit
