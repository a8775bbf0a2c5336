// docs/settings.md against the tables that it describes.
#include <fstream>
#include <sstream>

#include "base/counters.hpp"
#include "base/setting_table.hpp"
#include "base/text.hpp"
#include "harness/harness.hpp"

using namespace gpuferry;

namespace {

std::string settings_page() {
  std::ostringstream text;
  text << std::ifstream(DOCS_FOLDER "/settings.md").rdbuf();
  return text.str();
}

}  // namespace

TEST_CASE("the settings page has every setting with its default and its help, and no other") {
  const std::string page = settings_page();
  for (const SettingSpec& spec : kSettings) {
    const std::string_view name = spec.name;
    const std::string value = name == "backend" ? "auto" : spec.default_value;  // a build may change that one
    const std::string row = concat("| `", name, "` | ", value.empty() ? "" : concat("`", value, "`"), " | ", spec.help);
    CAPTURE(row);
    CHECK(page.find(row) != std::string::npos);
  }
  size_t rows = 0;
  for (const std::string_view line : split(std::string_view(page).substr(0, page.find("## Counters")), '\n')) {
    if (line.starts_with("| `")) ++rows;
  }
  CHECK(rows == kSettings.size());
}

TEST_CASE("the settings page names every counter") {
  const std::string page = settings_page();
  for (const std::string_view name : kCounterNames) {
    const bool is_of_a_way = name.starts_with("messages.") || name.starts_with("bytes.");
    CAPTURE(name);
    CHECK(page.find(concat("`", is_of_a_way ? name.substr(name.find('.') + 1) : name, "`"), page.find("## Counters")) !=
          std::string::npos);
  }
}
