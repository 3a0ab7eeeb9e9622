-- SPDX-License-Identifier: MIT
--
-- A pandoc filter for the pages of Documentation/man/. It replaces three kinds of
-- fenced block by text from where that text is kept up to date:
--
--   include    the page of the manual that the block names
--   header     the comments and declarations of the C header that it names
--   commands   the help of each command of $NATIVE_ZCOLL
--
-- It also turns tables into lists, which fit a terminal of any width.

-- pandoc's own line break would end the indentation of a list's item.
local BREAK = pandoc.RawInline("man", "\n.br\n")

local function slurp(path)
  return assert(io.open(path)):read("a")
end

local function include(path)
  return pandoc.read(slurp(path), "gfm").blocks:walk({
    Header = function(header)
      return pandoc.Header(1, pandoc.utils.stringify(header):upper())
    end,
  })
end

-- A command's --help: paragraphs, of which some are lists of options.
local function help_text(help)
  local blocks = pandoc.List()

  for part in (help .. "\n"):gmatch("(.-)\n\n") do
    if part:find("^ +%-") then
      local items = {}

      for item in ("\n" .. part):gsub("\n  ? ? ? ? ? ?%-", "\0-"):gmatch("[^\0]+") do
        local option, text = (item:gsub("\n", "  ") .. "  "):match("(.-)  +(.*)")

        items[#items + 1] = { pandoc.Strong(option), { { pandoc.Plain(text) } } }
      end
      blocks:insert(pandoc.DefinitionList(items))
    elseif part:find("^Usage: ") then
      local usage, text = part:match("^Usage: (.-)\n(%S.*)")

      for line in (usage or part:sub(8)):gmatch("%S[^\n]*") do
        blocks:insert(pandoc.Para(pandoc.Strong(line)))
      end
      blocks:insert(pandoc.Para(text or ""))
    else
      blocks:insert(("\n" .. part):find("\n ") and pandoc.CodeBlock(part) or pandoc.Para(part))
    end
  end
  return blocks
end

local function commands()
  local tool = os.getenv("NATIVE_ZCOLL")
  local ran, help = pcall(pandoc.pipe, tool, { "--help" }, "")
  local blocks = pandoc.List()

  assert(ran, "cannot run " .. tool .. " for its help: set NATIVE_ZCOLL to one that runs here")
  for name in help:match("Commands:(.-)\n\n"):gmatch("\n  (%S+)") do
    blocks:insert(pandoc.Header(2, "zcoll " .. name))
    blocks:extend(help_text(pandoc.pipe(tool, { "help", name }, "")))
  end
  return blocks
end

-- The text of a C comment, with kernel-doc's marks, as blocks.
local function prose(text)
  text = text:gsub("&struct", "struct"):gsub("&zcoll", "zcoll"):gsub("[\\*<&`]", "\\%0")
  text = text:gsub("\n(@[%w_]+):", "\n\n%1\n: "):gsub("@([%l_]+)", "*%1*")
  text = text:gsub("zcoll_[%w_]+%(%)", "**%0**")
  -- A paragraph that is indented is a table: keep its lines.
  text = text:gsub("\n\n( .-)\n\n", "\n\n```\n%1\n```\n\n")
  return pandoc.read(text, "commonmark+definition_lists").blocks
end

local function declarations(code)
  local blocks = pandoc.List()

  for part in (code .. "\n\n"):gmatch("%s*(.-)\n\n") do
    if part:find("^ZCOLL_API") or part:find("^typedef") then
      for prototype in part:gsub("ZCOLL_API ", ""):gmatch("%S[^;]*;") do
        blocks:insert(pandoc.Para(pandoc.Strong((prototype:gsub("%s+", " ")))))
      end
    elseif part ~= "" then
      blocks:insert(pandoc.CodeBlock((part:gsub("\t", "    "))))
    end
  end
  return blocks
end

local BOILERPLATE = {
  "^[^\n]*SPDX[^\n]*", "\n#ifndef [%u_]+_H\n#define [%u_]+_H", "\n#ifdef __cplusplus.-#endif",
  "\n#include [^\n]*", "\n#define ZCOLL_API [^\n]*", "\n#endif[^\n]*",
}

-- In the header's own order. A kernel-doc comment starts a subsection, and follows
-- the declaration that it describes.
local function header(path)
  local text, blocks = slurp(path), pandoc.List()

  for _, pattern in ipairs(BOILERPLATE) do
    text = text:gsub(pattern, "")
  end
  for stars, comment, code in (text:gsub("\n/%*", "\0")):gmatch("%z(%*?)(.-)%*/([^\0]*)") do
    comment = comment:gsub("\n %* ?", "\n"):gsub("^%s+", "")
    if stars == "" then
      blocks:extend(prose(comment) .. declarations(code))
    else
      local name, summary, rest = comment:match("^(%a* ?zcoll_[%w_()]+) ?%-? ?([^\n]*)(.*)")
      local first, others = (code .. "\n\n"):match("(.-)\n\n(.*)")

      summary = summary:gsub("^%l+%f[^%w_]", function(word)
        return word:gsub("^.", string.upper)
      end):gsub("(%S)%s*$", "%1.")
      blocks:insert(pandoc.Header(2, name))
      blocks:extend(declarations(first) .. prose(summary .. rest) .. declarations(others))
    end
  end
  return blocks
end

local function expand(block)
  local source = ({ include = include, header = header, commands = commands })[block.classes[1]]

  return source and source(block.text)
end

local function as_list(tbl)
  local simple, items = pandoc.utils.to_simple_table(tbl), {}
  local inlines = pandoc.utils.blocks_to_inlines

  for _, row in ipairs(simple.rows) do
    local text = pandoc.List()

    for i = 2, #row do
      if #inlines(row[i]) > 0 then
        text:extend(#text > 0 and { BREAK } or {})
        if #row > 2 and #inlines(simple.headers[i]) > 0 then
          text:extend({ pandoc.Emph(inlines(simple.headers[i])), pandoc.Str(": ") })
        end
        text:extend(inlines(row[i]))
      end
    end
    items[#items + 1] = { inlines(row[1]), { { pandoc.Plain(text) } } }
  end
  return pandoc.DefinitionList(items)
end

-- A link to another page of the manual gives that page's name.
local function as_text(link)
  local page = link.target:match("([^/#]+%.md)")

  if page and page ~= pandoc.utils.stringify(link) then
    link.content:insert(pandoc.Str(" (" .. page .. ")"))
  end
  return link.content
end

return {
  { CodeBlock = expand },
  { Table = as_list, Link = as_text, Code = function(code) return pandoc.Strong(code.text) end },
}
