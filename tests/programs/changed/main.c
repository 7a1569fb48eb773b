int price(int count);

int main(int count, char **words)
{
    return price(count) + 1;
}
