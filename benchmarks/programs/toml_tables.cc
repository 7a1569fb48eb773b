/* Has toml++ parse a document, change it, and write it in each of its formats. */
#include <iostream>
#include <toml++/toml.h>

static const char DOCUMENT[] = R"(
title = "Shop \u00e9"  # a comment
limits = { daily = 1_000, single = 0xff, rate = 2.5e-3, open = true }
[owner]
name = '''Ada
Lovelace'''
since = 1979-05-27T07:32:00-08:00
hours = [09:00:00, 17:30:00.5]
[[orders]]
id = 1
items = [[1, 2], ["a", "b"], [{ x = 1 }]]
[[orders]]
id = 0o17
address.city."zip code" = "10115"
)";

int main()
{
    toml::table shop = toml::parse(DOCUMENT), copy = shop;
    copy.insert_or_assign("days", toml::array{1, 2.0, "three", toml::array{4, 5}});
    copy["days"].as_array()->flatten();
    copy.erase("title");
    std::cout << (copy == shop) << shop.at_path("orders[0].items[1]") << copy.prune()
              << toml::json_formatter{shop} << toml::yaml_formatter{shop};
    try {
        shop = toml::parse("a = [1, 2");
    } catch (const toml::parse_error &error) {
        std::cout << error << '\n';
    }
}
