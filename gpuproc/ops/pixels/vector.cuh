// Elements that move as one load or store.
#pragma once

template <class Element, int COUNT>
struct alignas(sizeof(Element) * COUNT) Vector {
    Element at[COUNT];
};
