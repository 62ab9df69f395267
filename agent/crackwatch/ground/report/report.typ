// All text comes from content.json as strings, so none of it is read as markup.
#let report = json("content.json")
#let soft = rgb("#555b64")
#set document(title: report.title)
#set text(size: 10.5pt, number-type: "lining")
#set page(paper: "a4", margin: (x: 18mm, y: 20mm), footer: context text(9pt, soft)[
  Crack survey #report.survey #h(1fr) Page #counter(page).display("1 of 1", both: true)
])
#show heading: it => block(above: 20pt, below: 10pt, width: 100%, stroke: (bottom: 1pt), inset: (bottom: 5pt), sticky: true, text(14pt, it.body))

#let facts(pairs, gap: 6pt) = grid(
  columns: (auto, 1fr), column-gutter: 12pt, row-gutter: gap,
  ..pairs.map(((name, value)) => (text(soft, name), value)).flatten(),
)

#text(26pt, weight: "bold", report.title) \
#text(15pt, soft, report.subtitle)

#grid(
  columns: (28mm, 1fr), align: horizon, inset: (y: 10pt),
  align(center)[#text(40pt, weight: "bold", str(report.total)) \ #if report.total == 1 [crack] else [cracks]],
  grid(
    columns: (auto, 1fr), column-gutter: 10pt, row-gutter: 5pt, align: horizon,
    ..report.chart.map(bar => (
      text(soft, bar.name),
      stack(dir: ltr, spacing: 6pt, rect(width: 1pt + 85mm * bar.share, height: 13pt, fill: rgb(bar.colour)), bar.text),
    )).flatten(),
  ),
)
#facts(report.summary)
#if report.caveats.len() > 0 { block(fill: rgb("#fdf9d0"), inset: 9pt, width: 100%, list(..report.caveats)) }

#for segment in report.segments {
  heading(segment.title)
  for name in segment.maps {
    layout(space => {
      let wide = image(name, width: space.width)
      align(center, if measure(wide).height > 200mm { image(name, height: 200mm) } else { wide })
    })
  }
  facts(segment.facts)
}

#if report.cracks.len() > 0 {
  pagebreak(weak: true)
  heading[The cracks]
}
#for crack in report.cracks {
  block(breakable: false, above: 9pt, below: 9pt, grid(
    columns: (61mm, 1fr), column-gutter: 14pt,
    if crack.photo != none { image(crack.photo, width: 100%, height: 45mm, fit: "contain") },
    block(width: 100%, stroke: (top: 2.5pt + rgb(crack.colour)), inset: (top: 8pt))[
      #text(12pt, weight: "bold", crack.title)
      #v(-3pt)
      #facts(crack.facts, gap: 5pt)
    ],
  ))
}

= Models and method
#facts(report.method)
