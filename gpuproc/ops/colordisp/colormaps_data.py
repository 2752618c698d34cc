"""Colour maps as data: 256 RGB entries each, in Base64, with the bytes that Matplotlib gives.

turbo: Anton Mikhailov, copyright 2019 Google LLC, Apache License 2.0.
viridis, magma, inferno: Nathaniel J. Smith and Stefan van der Walt (viridis with Eric Firing), CC0.
jet, gray: copyright the Matplotlib Development Team, under Matplotlib's licence. Rounding makes their
reversed forms differ by 1 in places from the table read backwards, so those are here too.
kitti: the ramp of the KITTI development kit (Andreas Geiger and colleagues), computed from its definition:
black, blue, red, magenta, green, cyan, yellow, white, at steps of 114, 185, 114, 174, 114, 185, 114 in 1000.
"""

TABLES = {
    "turbo": (
        "MBI7MRVCMhhKNBtRNR5YNiFfNyNlOCZsOSlyOix5Oy9/PDKFPDWLPTeRPjqWPz2cQEChQEOmQUWrQUiwQku1Q066Q1C+Q1PC"
        "RFbHRFjLRVvORV7SRWDWRWPZRmbdRmjgRmvjRm3mRnDoRnPrRnXtRnjwRnryRn30Rn/2RoL4RYT5RYf7RYn8RIz9Q479QpH+"
        "QZP+QJb+P5j+Ppv+PJ39O6D8OaL8OKX7Nqj5NKr4M6z2Ma/1L7HzLbTxK7bvKrntKLvrJr3pJcDmI8LkIcThIMbfHsncHcva"
        "HM3XG8/UGtHSGdPPGNXMGNfKF9nHF9rEF9zCF96/GOC9GOG6GeO4GuS2G+W0HeexHuivIOmsIuupJOymJ+2jKe6gLO+dL/Ca"
        "MvGXNfOUOPSRO/SNP/WKQvaHRveDSviATfl8Ufl5Vfp2WftyXftvYfxsZfxoaf1lbf1icf1fdP5ceP5ZfP5WgP5ThP5Qh/5N"
        "i/5Ljv5Ikv5Glf5EmP5Cm/1Anv0+ofw9pPw7pvs6qfs5rPo3rvk3sfg2s/g1tvc1ufU0u/Q0vvM0wPIzw/Ezxe8zyO4zyu0z"
        "zes0z+o00eg01Oc11uU12OM12uI23eA239424dw349o35dg459c46NU46tM57NE57c8578058Ms68sg688Y69MQ69sI698A5"
        "+L45+bw5+bo4+rc3+7U3+7M2/LA1/K40/asz/aky/aYx/aMw/qEv/p4u/pst/pgs/ZUr/ZIp/Y8o/Ywn/Ikm/IYk+4Mj+4Ai"
        "+n0g+nof+Xce+HQc93Eb924a9msY9WgX9GUW82MV8mAU8V0T71oR7lgQ7VUP7FIO6lAN6U0N6EsM5kkL5UYK40QK4kIJ4EAI"
        "3j4I3TwH2zoH2TgG1zYG1jQF1DIF0jAF0C8Ezi0EyysDySkDxygDxSYCwyQCwCMCviECux8BuR4BthwBtBsBsRkBrhgBrBYB"
        "qRUBphQBoxIBoBEBnRABmg4Blw0BlAwBkQsBjgoBiwkBhwgBhAcBgQYCfQUCegQC"
    ),
    "viridis": (
        "RAFURAJVRANXRQVYRQZaRQhbRglcRgteRgxfRg5hRw9iRxFjRxJlRxRmRxVnRxZpRxhqSBlrSBpsSBxuSB1vSB5wSCBxSCFy"
        "SCJzSCN0RyV1RyZ2Ryd3Ryh4Ryp5Ryt6Ryx7Ri18Ri98RjB9RjF+RTJ/RTR/RTWARTaBRDeBRDmCQzqDQzuDQzyEQj2EQj6F"
        "QkCFQUGGQUKGQEOHQESHP0WHP0eIPkiIPkmJPUqJPUuJPUyJPE2KPE6KO1CKO1GKOlKLOlOLOVSLOVWLOFaLOFeMN1iMN1mM"
        "NlqMNluMNVyMNV2MNF6NNF+NM2CNM2GNMmKNMmONMWSNMWWNMWaNMGeNMGiNL2mNL2qNLmuOLmyOLm2OLW6OLW+OLHCOLHGO"
        "LHKOK3OOK3SOKnWOKnaOKneOKXiOKXmOKHqOKHqOKHuOJ3yOJ32OJ36OJn+OJoCOJoGOJYKOJYONJISNJIWNJIaNI4eNI4iN"
        "I4mNIomNIoqNIouNIYyNIY2MIY6MII+MIJCMIJGMH5KMH5OLH5SLH5WLH5aLHpeKHpiKHpmKHpmKHpqJHpuJHpyJHp2IHp6I"
        "Hp+IHqCHH6GHH6KGH6OGIKSFIKWFIaaFIaeEIqeEI6iDI6mCJKqCJauBJqyBJ62AKK5/Ka9/KrB+K7F9LLF9LrJ8L7N7MLR6"
        "MrV6M7Z5Nbd4Nrh3OLl2Obl2O7p1Pbt0PrxzQL1yQr5xRL5wRb9vR8BuScFtS8JsTcJrT8NpUcRoU8VnVcZmV8ZlWcdkW8hi"
        "XslhYMlgYspfZMtdZ8xcacxba81Zbc5YcM5Wcs9VdNBUd9BSedFRfNJPftJOgdNMg9NLhtRJiNVHi9VGjdZEkNZDktdBldc/"
        "l9g+mtg8ndk6n9k4oto3pdo1p9szqtsyrdwwr9wust0std0rt90put4nvd4mv98kwt8ixd8hx+AfyuAezeAdz+Ec0uEb1OEa"
        "1+IZ2uIY3OIY3+MY4eMY5OMY5+QZ6eQZ7OQa7uUb8eUc8+Ue9uYf+OYh+uYi/eck"
    ),
    "magma": (
        "AAADAAAEAAAGAQAHAQEJAQELAgINAgIPAwMRBAMTBAQVBQQXBgUZBwUbCAYdCQcfCgciCwgkDAkmDQooDgoqDwssEAwvEQwx"
        "Eg0zFA01FQ44Fg46Fw88GA8/GhBBGxBEHBBGHhBJHxFLIBFNIhFQIxFSJRFVJhFXKBFZKhFcKxFeLRBgLxBiMBBlMhBnNBBo"
        "NQ9qNw9sOQ9uOw9vPA9xPg9yQA9zQg90Qw91RQ92Rw93SBB4ShB5SxB5TRF6TxF7UBJ7UhJ8UxN8VRN9VxR9WBV+WhV+WxZ+"
        "XRd+Xhd/YBh/YRh/Yxl/ZRqAZhqAaBuAaRyAaxyAbB2Abh6Bbx6BcR+Bcx+BdCCBdiGBdyGBeSKBeiKBfCOBfiSBfySBgSWB"
        "giWBhCaBhSaBhyeBiSiBiiiBjCmAjSmAjyqAkSqAkiuAlCuAlSyAlyx/mS1/mi1/nC5/ni5+ny9+oS9+ozB+pDB9pjF9pzF9"
        "qTJ8qzN8rDN7rjR7sDR7sTV6szV6tTZ5tjZ5uDd4uTd4uzh3vTl3vjl2wDp1wjp1wzt0xTx0xjxzyD1yyj5yyz5xzT9wzkBw"
        "0EFv0UJu00Jt1ENt1kRs10Vr2UZq2kdp3Ehp3Ulo3kpn4Etm4Uxm4k1l5E5k5VBj5lFi51Ji6FRh6lVg61Zg7Fhf7Vlf7lte"
        "7l1d715d8GBd8WFc8mNc82Vc82db9Ghb9Wpb9Wxb9m5b9nBb93Fb93Nc+HVc+Hdc+Xlc+Xtd+X1d+n9e+oBe+oJf+4Rg+4Zg"
        "+4hh+4pi/Ixj/I5j/JBk/JJl/JNm/ZVn/Zdo/Zlp/Ztq/Z1r/Z9s/aFu/aJv/aRw/qZx/qhz/qp0/qx1/q52/q94/rF5/rN7"
        "/rV8/rd9/rl//ruA/ryC/r6D/sCF/sKG/sSI/saJ/seL/smN/suO/c2Q/c+S/dGT/dKV/dSX/daY/dia/dqc/dyd/d2f/d+h"
        "/eGj/OOl/OWm/Oao/Oiq/Oqs/Oyu/O6w/PCx/PGz/PO1/PW3+/e5+/m7+/q9+/y/"
    ),
    "inferno": (
        "AAADAAAEAAAGAQAHAQEJAQELAgEOAgIQAwISBAMUBAMWBQQYBgQbBwUdCAYfCQYhCgcjCwcmDQgoDggqDwktEAkvEgoyEwo0"
        "FAs2Fgs5Fws7GQs+GgtAHAxDHQxFHwxHIAxKIgtMJAtOJgtQJwtSKQtUKwpWLQpYLgpaMApcMgldNAlfNQlgNwlhOQliOwlk"
        "PAllPglmQAlmQQlnQwpoRQppRgppSAtqSgtqSwxrTQxrTw1sUA1sUg5sUw5tVQ9tVw9tWBBtWhFtWxFuXRJuXxJuYBNuYhRu"
        "YxRuZRVuZhVuaBZuahduaxdubRhubhhucBluchltcxptdRttdhtteBxtehxtex1sfR1sfh5sgB9rgR9rgyBrhSBqhiFqiCFq"
        "iSJpiyJpjSNpjiRokCRokSVnkyVnlSZmliZmmCdlmShkmyhknCljniljoCpioSthoythpCxgpixfpy1fqS5eqy5drC9crjBb"
        "rzFbsTFasjJZtDNYtTNXtzRWuDVWujZVuzdUvTdTvjhSvzlRwTpQwjtPxDxOxT1Nxz5MyD5LyT9Ky0BJzEFIzUJHz0RG0EVE"
        "0UZD0kdC1EhB1UlA1ko/10s+2U092k4720863FA53VI43lM331Q24FY04lcz41gy5Fox5Vsw5lwu5l4t518s6GEr6WIq6mQo"
        "62Un7Gcm7Wgl7Woj7mwi720h8G8f8HAe8XId8nQc8nUa83cZ83kY9HoW9XwV9X4U9oAS9oER94MQ94UO+IcN+IgM+IoL+YwJ"
        "+Y4I+ZAI+pEH+pMG+pUG+pcG+5kG+5sG+50G+54H+6AH+6II+6QK+6YL+6gN+6oO+6wQ+64S+7AU+7EW+7MY+7Ua+7cc+7ke"
        "+rsh+r0j+r8l+sEo+cMq+cUs+ccv+Mkx+Ms0+M03988699E89tM/9tVC9ddF9dlI9NtL9NxP895S8+BW8+JZ8uRd8uZg8ehk"
        "8elo8ets8e1w8e508fB58fJ98vOB8vSF8/aJ9PeN9fiR9vqV9/uZ+fyd+v2g/P6k"
    ),
    "jet": (
        "AAB/AACEAACIAACNAACRAACWAACaAACfAACjAACoAACsAACxAAC2AAC6AAC/AADDAADIAADMAADRAADVAADaAADeAADjAADo"
        "AADsAADxAAD1AAD6AAD+AAD/AAD/AAD/AAD/AAT/AAj/AAz/ABD/ABT/ABj/ABz/ACD/ACT/ACj/ACz/ADD/ADT/ADj/ADz/"
        "AED/AET/AEj/AEz/AFD/AFT/AFj/AFz/AGD/AGT/AGj/AGz/AHD/AHT/AHj/AHz/AID/AIT/AIj/AIz/AJD/AJT/AJj/AJz/"
        "AKD/AKT/AKj/AKz/ALD/ALT/ALj/ALz/AMD/AMT/AMj/AMz/AND/ANT/ANj/ANz+AOD6AOT3Auj0BezxCPDtDPTqD/jnEvzk"
        "Ff/hGP/dHP/aH//XIv/UJf/QKf/NLP/KL//HMv/DNv/AOf+9PP+6P/+3Qv+zRv+wSf+tTP+qT/+mU/+jVv+gWf+dXP+aX/+W"
        "Y/+TZv+Qaf+NbP+JcP+Gc/+Ddv+Aef99fP95gP92g/9zhv9wif9sjf9pkP9mk/9jlv9fmv9cnf9ZoP9Wo/9Tpv9Pqv9Mrf9J"
        "sP9Gs/9Ct/8/uv88vf85wP82w/8yx/8vyv8szf8p0P8l1P8i1/8f2v8c3f8Y4P8V5P8S5/8P6v8M7f8I8fwF9PgC9/QA+vAA"
        "/u0A/+kA/+UA/+IA/94A/9oA/9cA/9MA/88A/8sA/8gA/8QA/8AA/70A/7kA/7UA/7EA/64A/6oA/6YA/6MA/58A/5sA/5gA"
        "/5QA/5AA/4wA/4kA/4UA/4EA/34A/3oA/3YA/3MA/28A/2sA/2cA/2QA/2AA/1wA/1kA/1UA/1EA/00A/0oA/0YA/0IA/z8A"
        "/zsA/zcA/zQA/zAA/ywA/ygA/yUA/yEA/x0A/xoA/xYA/hIA+g8A9QsA8QcA7AMA6AAA4wAA3gAA2gAA1QAA0QAAzAAAyAAA"
        "wwAAvwAAugAAtgAAsQAArAAAqAAAowAAnwAAmgAAlgAAkQAAjQAAiAAAhAAAfwAA"
    ),
    "jet_r": (
        "fwAAhAAAiAAAjQAAkQAAlgAAmgAAnwAAowAAqAAArAAAsQAAtgAAugAAvwAAwwAAyAAAzAAA0QAA1QAA2gAA3gAA4wAA6AAA"
        "7AMA8QcA9QsA+g8A/hIA/xYA/xoA/x0A/yEA/yUA/ygA/ywA/zAA/zQA/zcA/zsA/z8A/0IA/0YA/0oA/00A/1EA/1UA/1kA"
        "/1wA/2AA/2QA/2cA/2sA/28A/3MA/3YA/3oA/34A/4EA/4UA/4kA/4wA/5AA/5QA/5gA/5sA/58A/6MA/6YA/6oA/64A/7EA"
        "/7UA/7kA/70A/8AA/8QA/8gA/8sA/88A/9MA/9cA/9oA/94A/+IA/+UA/+kA/u0A+vAA9/QA9PgC8fwF7f8I6v8M5/8P5P8S"
        "4P8V3f8Z2v8c1/8f1P8i0P8lzf8pyv8sx/8vw/8ywP82vf85uv88t/8/s/9CsP9Grf9Jqv9Mpv9Po/9ToP9Wnf9Zmv9clv9f"
        "k/9jkP9mjf9pif9shv9wg/9zgP92fP95ef99dv+Ac/+DcP+GbP+Jaf+NZv+QY/+TX/+WXP+aWf+dVv+gU/+jT/+mTP+qSf+t"
        "Rv+wQv+zP/+3PP+6Of+9Nv/AMv/DL//HLP/KKf/NJf/QIv/UH//XHP/aGP/dFf/hEvzkD/jnDPTqCPDtBezxAuj0AOT3AOD6"
        "ANz+ANj/ANT/AND/AMz/AMj/AMT/AMD/ALz/ALj/ALT/ALD/AKz/AKj/AKT/AKD/AJz/AJj/AJT/AJD/AIz/AIj/AIT/AID/"
        "AHz/AHj/AHT/AHD/AGz/AGj/AGT/AGD/AFz/AFj/AFT/AFD/AEz/AEj/AET/AED/ADz/ADj/ADT/ADD/ACz/ACj/ACT/ACD/"
        "ABz/ABj/ABT/ABD/AAz/AAj/AAT/AAD/AAD/AAD/AAD/AAD+AAD6AAD1AADxAADsAADoAADjAADeAADaAADVAADRAADMAADI"
        "AADDAAC/AAC6AAC2AACxAACsAACoAACjAACfAACaAACWAACRAACNAACIAACEAAB/"
    ),
    "gray": (
        "AAAAAQEBAgICAwMDBAQEBQUFBgYGBwcHCAgICQkJCgoKCwsLDAwMDQ0NDg4ODw8PEBAQEREREhISExMTFBQUFRUVFhYWFxcX"
        "GBgYGRkZGhoaGxsbHBwcHR0dHh4eHx8fICAgICAgIiIiIyMjJCQkJCQkJiYmJycnKCgoKCgoKioqKysrLCwsLCwsLi4uLy8v"
        "MDAwMDAwMjIyMzMzNDQ0NDQ0NjY2Nzc3ODg4ODg4Ojo6Ozs7PDw8PDw8Pj4+Pz8/QEBAQUFBQUFBQ0NDRERERUVFRkZGR0dH"
        "SEhISUlJSUlJS0tLTExMTU1NTk5OT09PUFBQUVFRUVFRU1NTVFRUVVVVVlZWV1dXWFhYWVlZWVlZW1tbXFxcXV1dXl5eX19f"
        "YGBgYWFhYWFhY2NjZGRkZWVlZmZmZ2dnaGhoaWlpaWlpa2trbGxsbW1tbm5ub29vcHBwcXFxcXFxc3NzdHR0dXV1dnZ2d3d3"
        "eHh4eXl5eXl5e3t7fHx8fX19fn5+f39/gICAgYGBgoKCg4ODg4ODhYWFhoaGh4eHiIiIiYmJioqKi4uLjIyMjY2Njo6Oj4+P"
        "kJCQkZGRkpKSk5OTk5OTlZWVlpaWl5eXmJiYmZmZmpqam5ubnJycnZ2dnp6en5+foKCgoaGhoqKio6Ojo6OjpaWlpqamp6en"
        "qKioqampqqqqq6urrKysra2trq6ur6+vsLCwsbGxsrKys7Ozs7OztbW1tra2t7e3uLi4ubm5urq6u7u7vLy8vb29vr6+v7+/"
        "wMDAwcHBwsLCw8PDw8PDxcXFxsbGx8fHyMjIycnJysrKy8vLzMzMzc3Nzs7Oz8/P0NDQ0dHR0tLS09PT09PT1dXV1tbW19fX"
        "2NjY2dnZ2tra29vb3Nzc3d3d3t7e39/f4ODg4eHh4uLi4+Pj4+Pj5eXl5ubm5+fn6Ojo6enp6urq6+vr7Ozs7e3t7u7u7+/v"
        "8PDw8fHx8vLy8/Pz8/Pz9fX19vb29/f3+Pj4+fn5+vr6+/v7/Pz8/f39/v7+////"
    ),
    "gray_r": (
        "/////v7+/f39/Pz8+/v7+vr6+fn5+Pj49/f39vb29fX19PT08/Pz8vLy8fHx8PDw7+/v7u7u7e3t7Ozs6+vr6urq6enp6Ojo"
        "5+fn5ubm5eXl5OTk4+Pj4uLi4eHh4ODg39/f3t7e3d3d3Nzc29vb2tra2dnZ2NjY19fX1tbW1dXV09PT09PT0tLS0dHR0NDQ"
        "z8/Pzs7Ozc3NzMzMy8vLysrKycnJyMjIx8fHxsbGxcXFw8PDw8PDwsLCwcHBwMDAv7+/vr6+vb29vLy8u7u7urq6ubm5uLi4"
        "t7e3tra2tbW1s7Ozs7OzsrKysbGxsLCwr6+vrq6ura2trKysq6urqqqqqampqKiop6enpqampaWlo6Ojo6OjoqKioaGhoKCg"
        "n5+fnp6enZ2dnJycm5ubmpqamZmZmJiYl5eXlpaWlZWVk5OTk5OTkpKSkZGRkJCQj4+Pjo6OjY2NjIyMi4uLioqKiYmJiIiI"
        "h4eHhoaGhYWFg4ODg4ODgoKCgYGBgICAf39/fn5+fX19fHx8e3t7eXl5eXl5eHh4d3d3dnZ2dXV1dHR0cnJycXFxcXFxcHBw"
        "b29vbm5ubW1tbGxsa2traWlpaWlpaGhoZ2dnZmZmZWVlZGRkYmJiYWFhYWFhYGBgX19fXl5eXV1dXFxcW1tbWVlZWVlZWFhY"
        "V1dXVlZWVVVVVFRUUlJSUVFRUVFRUFBQT09PTk5OTU1NTExMS0tLSUlJSUlJSEhIR0dHRkZGRUVFREREQkJCQUFBQUFBQEBA"
        "Pz8/Pj4+PT09PDw8Ozs7OTk5ODg4ODg4Nzc3NjY2NTU1NDQ0MjIyMTExMDAwMDAwLy8vLi4uLS0tLCwsKysrKSkpKCgoKCgo"
        "JycnJiYmJSUlJCQkIiIiISEhICAgICAgHx8fHh4eHR0dHBwcGxsbGRkZGBgYGBgYFxcXFhYWFRUVFBQUEhISEREREBAQEBAQ"
        "Dw8PDg4ODQ0NDAwMCwsLCQkJCAgICAgIBwcHBgYGBQUFBAQEAgICAQEBAAAAAAAA"
    ),
    "kitti": (
        "AAAAAAAIAAARAAAaAAAjAAArAAA0AAA9AABGAABOAABXAABgAABpAAByAAB6AACDAACMAACVAACdAACmAACvAAC4AADAAADJ"
        "AADSAADbAADkAADsAAD1AAD+BQD5CgD0DwDvFQDpGgDkIADeJQDZKgDUMADONQDJOwDDQAC+RQC5SwCzUACuVgCoWwCjYACe"
        "ZgCYawCTcQCNdgCIewCDgQB9hgB4jABykQBtlgBonABioQBdpwBXrABSsgBMtwBHvABCwgA8xwA3zQAx0gAs1wAn3QAh4gAc"
        "6AAW7QAR8gAM+AAG/QAB/wAG/wAP/wAY/wAg/wAp/wAy/wA7/wBE/wBM/wBV/wBe/wBn/wBv/wB4/wCB/wCK/wCS/wCb/wCk"
        "/wCt/wC2/wC+/wDH/wDQ/wDZ/wDh/wDq/wDz/wD8+wP79Qn17w/v6RXp5Brk3iDe2CbY0izSzTHNxzfHwT3Bu0O7tki2sE6w"
        "qlSqpFqkn1+fmWWZk2uTjXGNiHaIgnyCfIJ8doh2cY1xa5NrZZllX59fWqRaVKpUTrBOSLZIQ7tDPcE9N8c3Mc0xLNIsJtgm"
        "IN4gGuQaFekVD+8PCfUJA/sDAP8CAP8LAP8UAP8dAP8lAP8uAP83AP9AAP9IAP9RAP9aAP9jAP9sAP90AP99AP+GAP+PAP+X"
        "AP+gAP+pAP+yAP+6AP/DAP/MAP/VAP/eAP/mAP/vAP/4Af/9Bv/4DP/yEf/tFv/oHP/iIf/dJ//XLP/SMf/NN//HPP/CQv+8"
        "R/+3Tf+yUv+sV/+nXf+hYv+caP+Wbf+Rcv+MeP+Gff+Bg/97iP92jf9xk/9rmP9mnv9go/9bqP9Wrv9Qs/9Luf9Fvv9Aw/87"
        "yf81zv8w1P8q2f8l3v8g5P8a6f8V7/8P9P8K+f8F//8A//8J//8S//8a//8j//8s//81//8+//9G//9P//9Y//9h//9p//9y"
        "//97//+E//+M//+V//+e//+n//+w//+4///B///K///T///b///k///t///2////"
    ),
}
