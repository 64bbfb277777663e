# Compiles configs/*.yaml into the program, and sets recipes_source to the generated file.
file(GLOB recipe_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/configs/*.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${recipe_files})
set(recipe_entries "")
foreach(recipe IN LISTS recipe_files)
  get_filename_component(name ${recipe} NAME)
  file(READ ${recipe} text)
  string(APPEND recipe_entries "{\"${name}\", R\"yaml(${text})yaml\"},\n")
endforeach()
set(recipes_source ${PROJECT_BINARY_DIR}/recipes.cpp)
file(CONFIGURE OUTPUT ${recipes_source} @ONLY CONTENT [[
#include "config/config.h"
const std::map<std::string, std::string_view>& vit::bundled_recipes() {
  static const std::map<std::string, std::string_view> recipes{@recipe_entries@};
  return recipes;
}
]])

# Lets `target` #include "NAME.inc" to get the file as a string literal.
function(vit_embed_text target file)
  get_filename_component(name ${file} NAME)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} text)
  file(CONFIGURE OUTPUT embedded/${name}.inc @ONLY CONTENT "R\"text(@text@)text\"\n")
  target_include_directories(${target} PRIVATE ${PROJECT_BINARY_DIR}/embedded)
endfunction()
