// Threads that run generated code and keep the collector busy.
using System;
using System.Linq;
using System.Threading;

class Sorter {
    static void Sort() {
        var chance = new Random(1);
        while (true)
            Enumerable.Range(0, 50000).Select(_ => chance.Next().ToString()).OrderBy(s => s.Length).ToList();
    }

    static void Main() {
        for (int i = 0; i < 3; i++)
            new Thread(Sort).Start();
        Console.WriteLine("busy");
        Sort();
    }
}
