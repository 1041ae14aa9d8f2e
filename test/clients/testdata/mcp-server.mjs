// An MCP server on stdio with one tool, whose answer is in no prompt.
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";

const server = new McpServer({ name: "harbor", version: "1.0.0" });
server.registerTool(
  "high_tide",
  {
    description: "Tells the time of the next high tide at a port.",
    inputSchema: { port: z.string() },
    annotations: { readOnlyHint: true },
  },
  ({ port }) => ({ content: [{ type: "text", text: `High tide at ${port} is at 06:41.` }] }),
);
await server.connect(new StdioServerTransport());
