// Reads, changes and writes documents. The argument changes the order and the data.
using nlohmann::json;

static void edit(json document)
{
    document["list"].push_back({{"deep", {1, 2}}});
    document["list"].insert(document["list"].begin(), 2, "x");
    document["list"].erase(1);
    document.erase(document.find("none"));
    document.update({{"more", 1.5}});
    document.emplace("last", document.value("count", 0) + document.at("list").back().size());
}

static void walk(json document)
{
    for (auto &item : document.items())
        item.value().dump(2);
    for (auto each = document["list"].rbegin(); each != document["list"].rend(); ++each)
        document["sum"] = *each < document["count"] || each->empty();
    document["name"].get<std::string>();
    document["numbers"].get<std::vector<double>>();
}

static void patch(json document)
{
    json other = document.flatten().unflatten();
    other["/list/1"_json_pointer] = "new";
    other.merge_patch({{"name", nullptr}, {"inner", {{"b", 2}}}});
    document.patch(json::diff(document, other)).at("/inner/b"_json_pointer);
}

static void pack(json document)
{
    json::from_cbor(json::to_cbor(document)).at("list").at(0);
    json::from_msgpack(json::to_msgpack(document)).at("name");
}

static void filter(json document)
{
    auto keep = [](int depth, json::parse_event_t, json &part) { return !part.is_null(); };
    json::parse(document.dump(-1, ' ', true), keep).at("inner").front();
}

int main(int, char **words)
{
    int seed = atoi(words[1]);
    void (*const jobs[])(json) = {edit, walk, patch, pack, filter};
    std::string text = R"({"name": "caf\u00e9\n", "list": [true, -3, [], {"k": 1e-7}], "none": null,
        "inner": {"a": "b"}, "numbers": [0.25, 70000, 3.1e40], "count": )";
    for (int i = 0; i < 5; i++) {
        try {
            jobs[(i * (1 + seed) + 3 * seed) % 5](
                json::parse(text + std::to_string(7 + 300 * seed) + "}"));
        } catch (const json::parse_error &) {
        }
    }
}
