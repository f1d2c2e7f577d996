// A few seconds of work for g++ -O2.
#include <iostream>
#include <map>
#include <regex>

int main(int, char **argv)
{
	const std::regex pattern(argv[1]);
	std::map<std::string, int> counts;
	std::smatch match;

	for (std::string line; std::getline(std::cin, line);)
		if (std::regex_search(line, match, pattern))
			counts[std::regex_replace(match.str(), pattern, "$&")]++;
	for (const auto &[text, count] : counts)
		std::cout << count << ' ' << text << '\n';
}
